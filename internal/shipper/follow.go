package shipper

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"slowlog-shipper/internal/command"
	"slowlog-shipper/internal/discover"
	"slowlog-shipper/internal/wait"
)

const (
	// staggerStep spreads first polls, and so all later ones, without keeping a small fleet waiting.
	staggerStep = 5 * time.Millisecond
	// sweepEvery is how often positions are checked for servers that went while the daemon was not running.
	sweepEvery = time.Minute
)

var errServerGone = errors.New("the server is no longer part of its instance")

// follower keeps one watcher running for each of an instance's servers.
type follower struct {
	shipper  *Shipper
	instance Instance
	book     *book
	redactor *command.Redactor
	group    sync.WaitGroup

	mu sync.Mutex
	// watchers holds those of gone servers too, until their last poll is over. It is nil until discovery has spoken.
	watchers map[string]*watcher
}

func (s *Shipper) follow(ctx context.Context, instance Instance) {
	f := &follower{
		shipper: s, instance: instance, book: s.books[instance.Name],
		redactor: command.NewRedactor(instance.Redact, instance.KeyPatterns),
	}
	s.metrics.Polling(instance.Name, 0)
	defer s.metrics.StoppedPolling(instance.Name)
	f.group.Go(func() {
		for wait.For(ctx, sweepEvery) {
			f.sweep()
		}
	})
	instance.Source.Watch(ctx, func(servers []discover.Server) { f.update(ctx, servers) })
	f.group.Wait()
}

func (f *follower) update(ctx context.Context, servers []discover.Server) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watchers == nil {
		f.watchers = map[string]*watcher{}
	}
	present := map[string]bool{}
	spread := min(f.instance.Interval, staggerStep*time.Duration(len(servers)*len(f.shipper.books)))
	for _, server := range servers {
		present[server.Address] = true
		if w := f.watchers[server.Address]; w != nil && w.ctx.Err() == nil {
			w.server.Store(&server)
		} else {
			f.watch(ctx, server, w, rand.N(spread))
		}
	}
	for address, w := range f.watchers {
		if !present[address] {
			w.cancel(errServerGone)
		}
	}
	f.shipper.metrics.Polling(f.instance.Name, len(present))
}

// watch starts a watcher, once the previous one at the same address has finished.
func (f *follower) watch(ctx context.Context, server discover.Server, previous *watcher, delay time.Duration) {
	w := newWatcher(ctx, f, server)
	f.watchers[server.Address] = w
	f.group.Go(func() {
		defer close(w.done)
		if previous != nil {
			<-previous.done
		}
		w.run(delay)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.watchers[server.Address] == w && errors.Is(context.Cause(w.ctx), errServerGone) {
			delete(f.watchers, server.Address)
		}
	})
}

func (f *follower) sweep() {
	f.mu.Lock()
	watched := maps.Clone(f.watchers)
	f.mu.Unlock()
	if watched != nil {
		f.forget(func(address string) bool { return watched[address] == nil }, false)
	}
}
