package shipper

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

// trouble tells when something begins or ceases to fail, so that it is logged then and not on every try.
type trouble struct {
	mu sync.Mutex
	// kinds are the errors of the present outage, without the ports and counts that vary between tries.
	kinds []string
}

const maxTroubleKinds = 4

// changed reports whether err is news: a first failure, one of a new kind, or the first success after.
func (t *trouble) changed(err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		failing := len(t.kinds) > 0
		t.kinds = nil
		return failing
	}
	kind := strings.Join(strings.FieldsFunc(err.Error(), unicode.IsDigit), "")
	if len(t.kinds) == maxTroubleKinds || slices.Contains(t.kinds, kind) {
		return false
	}
	t.kinds = append(t.kinds, kind)
	return true
}
