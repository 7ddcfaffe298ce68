package shipper

import (
	"slices"
	"time"

	"slowlog-shipper/internal/queue"
)

// keepUnexpected is how long a position is kept for a run that is at no known address, in case it comes back.
const keepUnexpected = 6 * time.Hour

// forget ceases to expect runs at the addresses that gone accepts. Unless they were read to the end,
// each gets a gap for what it may have logged since. If that cannot be stored, the next sweep tries again.
func (f *follower) forget(gone func(address string) bool, readToEnd bool) {
	b := f.book
	change := queue.Change{Cursors: map[string][]byte{}}
	updated := map[string]position{}

	b.mu.Lock()
	for key, p := range b.positions {
		switch {
		case b.claimed[key]:
			continue
		case len(p.Addresses) == 0 && time.Since(p.Cursor.ReadAt) > keepUnexpected:
			change.Cursors[key] = nil
		case slices.ContainsFunc(p.Addresses, gone):
			remaining := slices.DeleteFunc(slices.Clone(p.Addresses), gone)
			// An earlier run at the address had its gap when the next one answered.
			if len(remaining) == 0 && !readToEnd && b.runsAt(p.Origin.Log, p.Addresses[0])[0].key() == key {
				change.Gaps = append(change.Gaps, f.laneGap(p.Origin, p.Cursor.Ended()))
			}
			p.Addresses = remaining
			updated[key], change.Cursors[key] = p, p.encode()
		default:
			continue
		}
		b.claimed[key] = true
	}
	b.mu.Unlock()
	if len(change.Cursors) == 0 {
		return
	}
	err := f.shipper.commit(change)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.clock++
	b.released.Broadcast()
	for key := range change.Cursors {
		delete(b.claimed, key)
		if p, kept := updated[key]; err == nil && kept {
			b.positions[key] = p
		} else if err == nil {
			delete(b.positions, key)
		}
	}
}
