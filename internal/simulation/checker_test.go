package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// document is a record as the docs describe it.
type document struct {
	Event struct{ ID string }
	Redis struct {
		Instance string
		RunID    string `json:"run_id"`
		Slowlog  *struct {
			ID  int64
			Key string
		}
		Gap *gap
	}
}

type gap struct {
	Reason  string
	Count   *int64
	FirstID *int64 `json:"first_id"`
	LastID  *int64 `json:"last_id"`
}

func (g *gap) covers(id int64) bool {
	return (g.FirstID == nil || *g.FirstID <= id) && (g.LastID == nil || id <= *g.LastID)
}

func isGap(body string) bool { return strings.Contains(body, `"action":"gap"`) }

// fate is what the store knows of one run.
type fate struct {
	eventIDs map[int64]string
	// doubtful entries arrived without the daemon being able to remember it.
	doubtful map[int64]bool
	gaps     []*gap
}

type checker struct {
	world *world
	// amnesia says that state was lost or handed over, which excuses repeats and overlapping gaps.
	amnesia   bool
	fates     map[string]*fate
	stateLost map[string]int
	gapList   strings.Builder
	problems  []string
}

func (c *checker) failf(format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

func (c *checker) fate(runID string) *fate {
	if c.fates[runID] == nil {
		c.fates[runID] = &fate{eventIDs: map[int64]string{}, doubtful: map[int64]bool{}}
	}
	return c.fates[runID]
}

// check compares what the store received with what the servers logged, and tallies in seen what it met.
func check(w *world, seen map[string]int) []string {
	c := &checker{world: w, amnesia: w.handsOver || w.lostStates > 0, fates: map[string]*fate{}, stateLost: map[string]int{}}
	c.readArrivals(seen)
	if strings.Contains(w.log.String(), secret) {
		c.failf("a value is in the log")
	}
	for _, s := range w.servers {
		if len(s.violations) > 0 {
			c.failf("%s was sent %q", s.name, s.violations)
		}
		if w.lostStates == 0 {
			c.accountFor(s)
		} else if c.stateLost[s.instance] == 0 {
			c.failf("the state was lost, and instance %s has no gap for it", s.instance)
		}
	}
	if w.lostStates == 0 && len(c.stateLost) > 0 {
		c.failf("a state_lost gap, though the state survived")
	}
	if len(c.problems) > 0 {
		c.failf("handovers: %t; the gaps that arrived:\n%s", w.handsOver, c.gapList.String())
	}
	return c.problems
}

func (c *checker) parse(a arrival) document {
	var d document
	if err := json.Unmarshal([]byte(a.body), &d); err != nil || d.Event.ID != a.id || a.index != indexOf(d.Redis.Instance) ||
		strings.Contains(a.body, secret) {
		c.failf("a bad record in %s: %s", a.index, a.body)
	}
	return d
}

func (c *checker) readArrivals(seen map[string]int) {
	earlier := map[string]arrival{}
	for _, a := range c.world.store.arrivals {
		d := c.parse(a)
		f := c.fate(d.Redis.RunID)
		previous, repeat := earlier[a.id]
		earlier[a.id] = a
		if entry := d.Redis.Slowlog; entry != nil {
			if id, known := f.eventIDs[entry.ID]; known != repeat || known && id != a.id || entry.Key != fmt.Sprint("key:", entry.ID) {
				c.failf("an entry and its event ID do not belong together: %s", a.body)
			}
			f.eventIDs[entry.ID] = a.id
			f.doubtful[entry.ID] = f.doubtful[entry.ID] || !a.remembered
		}
		switch {
		case repeat:
			seen["repeat"]++
			if !c.amnesia && (previous.remembered || previous.body != a.body) {
				c.failf("sent again after its acknowledgement, or changed: %s", a.body)
			}
		case d.Redis.Gap == nil:
			seen["entry"]++
		case d.Redis.Gap.Reason == "state_lost":
			seen["state_lost"]++
			c.stateLost[d.Redis.Instance]++
		default:
			seen[d.Redis.Gap.Reason]++
			f.gaps = append(f.gaps, d.Redis.Gap)
			numbers, _ := json.Marshal(d.Redis.Gap)
			fmt.Fprintf(&c.gapList, "%s %s\n", d.Redis.RunID, numbers)
		}
	}
}

// accountFor demands that each ID is delivered or in a gap, and that the gaps' counts add up.
func (c *checker) accountFor(s *server) {
	// restarted says that a restart gap stands for what follows: runs that came and went unseen.
	restarted := false
	for i, r := range s.runs {
		f := c.fate(r.id)
		// A successor knows only the run in its checkpoint, whatever its predecessor went on to see.
		if (len(f.eventIDs)+len(f.gaps) == 0 || c.world.handsOver) && restarted && i < len(s.runs)-1 {
			continue
		}
		var counted, lost, doubtful int64
		restarted = false
		for _, g := range f.gaps {
			restarted = restarted || g.Reason == "restart"
			switch {
			case g.Reason == "restart" && i == len(s.runs)-1:
				c.failf("%s has a restart gap, and is still running", r.id)
			case (g.Count == nil) != (g.Reason == "restart" || g.Reason == "handover"):
				c.failf("%s has a %s gap with a wrong kind of count", r.id, g.Reason)
			case g.Count != nil:
				counted += *g.Count
				if *g.LastID >= r.logged || *g.Count > *g.LastID-*g.FirstID+1 {
					c.failf("%s has a %s gap with an impossible range", r.id, g.Reason)
				}
			}
		}
		for id := range r.logged {
			inCounted := slices.ContainsFunc(f.gaps, func(g *gap) bool { return g.Count != nil && g.covers(id) })
			switch _, delivered := f.eventIDs[id]; {
			case delivered && inCounted && f.doubtful[id]:
				doubtful++
			case delivered:
			case inCounted:
				lost++
			case !slices.ContainsFunc(f.gaps, func(g *gap) bool { return g.covers(id) }):
				c.failf("entry %d of %s is neither delivered nor in a gap", id, r.id)
				return
			}
		}
		if counted < lost || counted > lost+doubtful && !c.amnesia {
			c.failf("the gaps of %s count %d entries; %d were lost, and %d more may be counted", r.id, counted, lost, doubtful)
		}
	}
}
