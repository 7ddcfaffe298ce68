package shipper

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// twinsDelay lets every instance have its first poll, so that one warning names them all.
const twinsDelay = time.Second

// twins warns when several instances turn out to be the same server.
type twins struct {
	log *slog.Logger

	mu     sync.Mutex
	runs   map[*watcher]string
	warned map[string]bool
	timer  *time.Timer
}

func newTwins(log *slog.Logger) *twins {
	return &twins{log: log, runs: map[*watcher]string{}, warned: map[string]bool{}}
}

func (t *twins) join(w *watcher, runID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs[w] = cmp.Or(runID, "@"+w.address)
	if t.timer == nil {
		t.timer = time.AfterFunc(twinsDelay, t.flush)
	}
}

func (t *twins) leave(w *watcher) {
	t.flush()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.runs, w)
}

// flush gives the warnings that are due, if any server has joined since the last time.
func (t *twins) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	t.timer.Stop()
	t.timer = nil
	instances, addresses := map[string][]string{}, map[string]string{}
	for w, run := range t.runs {
		instances[run], addresses[run] = append(instances[run], w.instance.Name), w.address
	}
	for run, names := range instances {
		slices.Sort(names)
		names = slices.Compact(names)
		if list := strings.Join(names, ","); len(names) > 1 && !t.warned[list] {
			t.warned[list] = true
			t.log.Warn("these instances are the same server: each ships its own copy of every entry to its index, "+
				"under its own redaction, so the least strict one decides what leaves", "instances", list, "server", addresses[run])
		}
	}
}
