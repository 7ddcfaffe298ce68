package simulation

import (
	"flag"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	schedules = flag.Uint64("schedules", 300, "how many fault schedules to run")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first schedule")
)

// A seed fixes the faults and their times. The order of goroutines within one instant is Go's,
// so a failure may take a few runs of its seed to show again.
func TestEveryEntryIsAccountedFor(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*schedules && !t.Failed(); seed++ {
		// synctest also fails a schedule that leaves a goroutine behind.
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed)
			w.start(false)
			time.Sleep(1500 * time.Millisecond)
			w.saveCheckpoint()
			for range 10 + w.random.IntN(30) {
				w.step()
			}
			w.heal()
			time.Sleep(30 * time.Second)
			w.stop(true)
			if problems := check(w, seen); len(problems) > 0 {
				t.Errorf("seed %d:\n%s", seed, strings.Join(problems[max(0, len(problems)-10):], "\n"))
			}
		})
	}
	t.Log("what arrived:", seen)
	if *schedules < 300 || t.Failed() {
		return
	}
	for _, kind := range []string{"entry", "repeat", "overrun", "restart", "handover", "queue_full", "rejected", "state_lost"} {
		if seen[kind] == 0 {
			t.Errorf("no schedule led to a %s", kind)
		}
	}
}
