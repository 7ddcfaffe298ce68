package shipper

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"slowlog-shipper/internal/discover"
	"slowlog-shipper/internal/telemetry"
	"slowlog-shipper/poller"
)

const (
	// lastPollTimeout keeps a hung server from holding up a shutdown or a handover.
	lastPollTimeout = 3 * time.Second
	// deniedPause is how long a large log that was denied is left alone.
	deniedPause        = 10 * time.Minute
	wakeUpsPerInterval = 20
)

// watcher polls one server.
type watcher struct {
	*follower
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	// server is what discovery said last.
	server  atomic.Pointer[discover.Server]
	address string
	series  telemetry.Server
	// runID is that of the last reading, or nil before the first.
	runID *string
}

// watchedLog is one of a server's logs.
type watchedLog struct {
	name        poller.Log
	poller      *poller.Poller
	failing     trouble
	deniedUntil time.Time
}

func newWatcher(ctx context.Context, f *follower, server discover.Server) *watcher {
	w := &watcher{follower: f, done: make(chan struct{}), address: server.Address}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.server.Store(&server)
	return w
}

func (w *watcher) run(delay time.Duration) {
	conn := w.shipper.options.Connect(w.server.Load().Options)
	defer func() { _ = conn.Close() }()
	w.series = w.shipper.metrics.AddServer(w.instance.Name, w.address)
	defer w.series.Remove()
	defer w.shipper.twins.leave(w)

	names := []poller.Log{poller.Slow}
	if w.instance.LargeCommands {
		names = append(names, poller.LargeRequest, poller.LargeReply)
	}
	logs := make([]watchedLog, len(names))
	for i, name := range names {
		logs[i].name, logs[i].poller = name, poller.New(conn, name, w.instance.MaxFetch)
	}

	timer := time.NewTimer(delay)
	defer timer.Stop()
	for due := time.Now().Add(delay); w.ctx.Err() == nil; {
		select {
		case <-timer.C:
			pause, _ := w.pollAll(w.ctx, logs, false)
			due = w.nextDue(due, pause)
			timer.Reset(time.Until(due))
		case <-w.ctx.Done():
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), lastPollTimeout)
	defer cancel()
	_, readToEnd := w.pollAll(ctx, logs, true)
	if errors.Is(context.Cause(w.ctx), errServerGone) {
		w.logger().Info("the server has left its instance")
		w.forget(func(address string) bool { return address == w.address }, readToEnd)
	}
}

// nextDue counts from when the last poll was due, which keeps the stagger, and keeps polls no further
// apart than pause.
func (w *watcher) nextDue(due time.Time, pause time.Duration) time.Time {
	due = due.Add(pause)
	if pause == w.instance.Interval {
		// Waking up costs more than an idle poll, so many servers share each wake-up.
		due = due.Add(-due.Sub(w.shipper.opened) % (pause / wakeUpsPerInterval))
	}
	if now := time.Now(); due.Before(now) {
		return now
	}
	return due
}

// pollAll polls each log. It gives the pause before the next time, and whether the slow log is stored to its end.
func (w *watcher) pollAll(ctx context.Context, logs []watchedLog, last bool) (pause time.Duration, stored bool) {
	pause = w.instance.Interval
	for i := range logs {
		log := &logs[i]
		if time.Now().Before(log.deniedUntil) {
			continue
		}
		logStored, err := w.poll(ctx, log, last)
		if errors.Is(err, context.Canceled) || err != nil && last && errors.Is(context.Cause(w.ctx), errServerGone) {
			break
		}
		w.report(log, err)
		if log.name == poller.Slow {
			stored = logStored
			w.series.Polled(err == nil, stored)
			if err != nil {
				break
			}
		} else if refusal, _ := errors.AsType[poller.ServerError](err); refusal.Denied() {
			log.deniedUntil = time.Now().Add(deniedPause)
		}
		// Hurrying helps only where the last poll got somewhere: not with a full disk, for one.
		if logStored {
			pause = log.poller.Pause(pause)
		}
	}
	return pause, stored
}

func (w *watcher) report(log *watchedLog, err error) {
	switch changed := log.failing.changed(err); {
	case changed && err != nil:
		w.logger().Error("cannot read the "+string(log.name)+" log; trying again", "error", err)
	case changed:
		w.logger().Info("reading the " + string(log.name) + " log again")
	}
}

// identified notes which run answers at the address.
func (w *watcher) identified(server poller.Server) {
	if w.runID != nil && *w.runID == server.RunID {
		return
	}
	switch {
	case server.RunID == "":
		w.logger().Warn("the server gives no run ID, so its gaps have no count; if its ACL denies INFO, add +info", "version", server.Version)
	case w.runID == nil:
		w.logger().Info("reading the server", "version", server.Version, "role", server.Role, "run_id", server.RunID)
	}
	w.runID = &server.RunID
	w.shipper.twins.join(w, server.RunID)
}

func (w *watcher) logger() *slog.Logger {
	return w.shipper.log.With("instance", w.instance.Name, "server", w.address)
}
