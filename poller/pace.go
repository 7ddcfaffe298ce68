package poller

import (
	"math"
	"time"
)

const (
	// defaultRing is Redis's default slowlog-max-len. Asking for the real one needs a grant that exposes secrets.
	defaultRing = 128
	// A reset by someone else looks like the overrun of a tiny ring.
	smallestRing = 16
	// Polls aim to find this fraction of the ring new, which leaves the rest for a late poll or a rising rate.
	ringFractions = 5
	shortestPause = 10 * time.Millisecond
	// A few new entries may be the first moment of a storm, so the next poll comes soon
	// unless they are too slow to fill the ring.
	onsetPause = 50 * time.Millisecond
	// fastestEntry is a rate of 50,000 a second. However quick a command, the next one takes time to arrive.
	fastestEntry = 20 * time.Microsecond
	never        = time.Duration(math.MaxInt64)
)

// pace works out how soon to poll again.
type pace struct {
	// ring is how many entries one poll can catch, as far as replies have shown.
	ring     int
	lastPoll time.Time
	pause    time.Duration
}

// sample is what one poll showed of a log's turnover.
type sample struct {
	at time.Time
	// held is the size of the reply, and overran says that it did not reach the cursor.
	held    int
	overran bool
	// arrived counts other clients' entries since the last poll, read or missed.
	arrived int64
	// quickest is the shortest duration among them.
	quickest time.Duration
}

func (p *pace) observe(s sample) {
	if s.overran {
		p.ring = max(s.held, smallestRing)
	}
	p.ring = max(p.ring, s.held)

	p.pause = 2 * min(p.pause, never/2)
	if s.arrived > 0 {
		fastestTurnover := min(max(s.quickest, fastestEntry), time.Hour) * time.Duration(p.ring)
		p.pause = min(p.pause, max(onsetPause, fastestTurnover/2))
		if !p.lastPoll.IsZero() {
			perEntry := min(s.at.Sub(p.lastPoll), time.Hour) / time.Duration(s.arrived)
			p.pause = min(p.pause, perEntry*time.Duration(p.ring)/ringFractions)
		}
	}
	p.pause = max(p.pause, shortestPause)
	p.lastPoll = s.at
}
