package testserver

import (
	"slices"
	"sync"
	"testing"
)

// Cleanups lets a server outlive the test that started it, so that tests can share it.
type Cleanups struct {
	mu    sync.Mutex
	funcs []func()
}

// For returns t, except that its cleanups wait for Run. Its TempDir still ends with t.
func (c *Cleanups) For(t testing.TB) testing.TB { return outliving{t, c} }

// Run calls the cleanups, last first.
func (c *Cleanups) Run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cleanup := range slices.Backward(c.funcs) {
		cleanup()
	}
	c.funcs = nil
}

type outliving struct {
	testing.TB
	cleanups *Cleanups
}

func (o outliving) Cleanup(cleanup func()) {
	o.cleanups.mu.Lock()
	defer o.cleanups.mu.Unlock()
	o.cleanups.funcs = append(o.cleanups.funcs, cleanup)
}
