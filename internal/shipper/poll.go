package shipper

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"slowlog-shipper/dedupe"
	"slowlog-shipper/internal/command"
	"slowlog-shipper/internal/queue"
	"slowlog-shipper/internal/record"
	"slowlog-shipper/poller"
)

// poll takes one log's new entries from the server to the queue. The error is the server's.
// Whatever was not stored is read again, because the cursor moves only with the commit.
func (w *watcher) poll(ctx context.Context, log *watchedLog, last bool) (stored bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, w.instance.Timeout)
	defer cancel()
	since := w.book.now()
	var from position
	reading, err := log.poller.Read(ctx, func(runID string) dedupe.Cursor {
		from = w.book.find(log.name, runID, w.address)
		return from.Cursor
	})
	if err != nil {
		return false, err
	}
	w.identified(reading.Server)

	origin := w.origin(log.name, reading.Server)
	move := w.book.begin(origin, reading, since, last)
	defer func() { w.book.end(move, stored) }()
	if move.cursors == nil {
		return true, nil
	}
	change := queue.Change{Cursors: move.cursors, Batches: w.batches(origin, move.reading.Entries)}
	if ended := move.ended; ended != nil {
		change.Gaps = append(change.Gaps, w.laneGap(ended.Origin, ended.Cursor.Ended()))
	}
	for _, gap := range move.reading.Gaps {
		if gap.RunID == origin.RunID {
			change.Gaps = append(change.Gaps, w.laneGap(origin, gap))
		} else {
			change.Gaps = append(change.Gaps, w.laneGap(from.Origin, gap))
		}
	}
	if w.shipper.commit(change) != nil {
		return false, nil
	}
	w.count(log.name, move.reading.Entries)
	return true, nil
}

func (w *watcher) origin(log poller.Log, identity poller.Server) record.Origin {
	server := w.server.Load()
	return record.Origin{
		Instance: w.instance.Name, Labels: w.instance.Labels, Log: log,
		RunID: identity.RunID, Version: identity.Version, Role: identity.Role,
		Address: server.Address, Shard: server.Shard, Namespace: server.Namespace, Pod: server.Pod, Node: server.Node,
	}
}

// batches redacts entries into records, with a batch for each day that has an index of its own.
func (f *follower) batches(origin record.Origin, entries []poller.Entry) []queue.Batch {
	const secondsPerDay = 24 * 60 * 60
	var batches []queue.Batch
	start, readAt := 0, time.Now()
	for i := range entries {
		if end := i + 1; end == len(entries) || entries[end].Time.Unix()/secondsPerDay != entries[i].Time.Unix()/secondsPerDay {
			batches = append(batches, queue.Batch{
				Lane: laneAt(f.instance.Instance, entries[i].Time), Origin: origin,
				Records: f.shipper.options.Format.Records(origin, f.redactor, entries[start:end], readAt),
			})
			start = end
		}
	}
	return batches
}

func (f *follower) laneGap(origin record.Origin, gap dedupe.Gap) queue.LaneGap {
	known := func(number int64) *int64 {
		if number == dedupe.Unknown {
			return nil
		}
		return &number
	}
	now := time.Now()
	return queue.LaneGap{Lane: laneAt(f.instance.Instance, now), Gap: record.Gap{
		Origin: origin, Reason: record.Reason(gap.Cause), Time: now,
		Count: known(gap.Count), FirstID: known(gap.FirstID), LastID: known(gap.LastID),
	}}
}

func (f *follower) count(log poller.Log, entries []poller.Entry) {
	metrics := f.shipper.metrics
	metrics.Read(f.instance.Name, len(entries))
	if log != poller.Slow {
		return
	}
	histograms := map[string]prometheus.Observer{}
	for i := range entries {
		name := command.Name(entries[i].Args)
		histogram := histograms[name]
		if histogram == nil {
			histogram = metrics.Durations(f.instance.Name, name)
			histograms[name] = histogram
		}
		histogram.Observe(float64(entries[i].Cost) / 1e6)
	}
}
