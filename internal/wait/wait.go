// Package wait pauses a loop that must still end with its context.
package wait

import (
	"context"
	"time"
)

// For reports whether the whole pause passed before ctx ended.
func For(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
