//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"slowlog-shipper/internal/testserver"
)

// document is a record as a sink received it.
type document map[string]any

func parseDocument(t testing.TB, text []byte) document {
	t.Helper()
	var d document
	if err := json.Unmarshal(text, &d); err != nil || !utf8.Valid(text) {
		t.Fatalf("not a JSON object in UTF-8 (%v): %q", err, text)
	}
	return d
}

// field follows a dotted path, and is nil where that leads nowhere.
func (d document) field(path string) any {
	var value any = map[string]any(d)
	for name := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

func (d document) text(path string) string {
	text, _ := d.field(path).(string)
	return text
}

// number is -1 where the field is absent.
func (d document) number(path string) int64 {
	if number, ok := d.field(path).(float64); ok {
		return int64(number)
	}
	return -1
}

// where keeps the documents whose field at path is value.
func where(documents []document, path, value string) []document {
	var kept []document
	for _, d := range documents {
		if d.text(path) == value {
			kept = append(kept, d)
		}
	}
	return kept
}

func entries(documents []document) []document {
	return where(documents, "event.action", "slow-command")
}

func gaps(documents []document) []document { return where(documents, "event.action", "gap") }

// awaitCount waits until fetch gives count documents, and returns them.
func awaitCount(t testing.TB, count int, fetch func() []document) []document {
	t.Helper()
	var documents []document
	testserver.Eventually(t, func() error {
		if documents = fetch(); len(documents) < count {
			return fmt.Errorf("%d records of %d", len(documents), count)
		}
		return nil
	})
	if len(documents) > count {
		t.Fatalf("%d records, want %d; the last is %v", len(documents), count, documents[len(documents)-1])
	}
	return documents
}

// account is what became of the slow log IDs of one run of a server.
type account struct {
	// delivered counts distinct entries, and repeats their further copies.
	delivered, repeats int64
	// missed counts the IDs that were not delivered but lie in a gap's range.
	missed int64
	// counted is the sum of the gaps' counts.
	counted int64
}

// settle accounts for IDs 0 to logged-1 of a run. It is an error if one is neither delivered nor
// in a gap's range, or if two copies of an entry differ in event.id.
func settle(documents []document, runID string, logged int64) (account, error) {
	var a account
	documents = where(documents, "redis.run_id", runID)
	eventIDs := map[int64]string{}
	for _, entry := range entries(documents) {
		id := entry.number("redis.slowlog.id")
		switch earlier, seen := eventIDs[id]; {
		case !seen:
			a.delivered++
			eventIDs[id] = entry.text("event.id")
		case earlier == entry.text("event.id"):
			a.repeats++
		default:
			return a, fmt.Errorf("entry %d came with two event IDs", id)
		}
	}
	inGap := make([]bool, logged)
	seenGaps := map[string]bool{}
	for _, gap := range where(gaps(documents), "redis.gap.log", "slow") {
		if seenGaps[gap.text("event.id")] {
			continue
		}
		seenGaps[gap.text("event.id")] = true
		a.counted += max(0, gap.number("redis.gap.count"))
		last := gap.number("redis.gap.last_id")
		if last < 0 || last >= logged {
			last = logged - 1
		}
		for id := max(0, gap.number("redis.gap.first_id")); id <= last; id++ {
			inGap[id] = true
		}
	}
	for id := range logged {
		if _, delivered := eventIDs[id]; delivered {
			continue
		}
		if !inGap[id] {
			return a, fmt.Errorf("entry %d of %d is neither delivered nor in a gap (%d delivered)", id, logged, a.delivered)
		}
		a.missed++
	}
	return a, nil
}

// awaitAccount waits until everything that server has logged is accounted for in what fetch gives.
func awaitAccount(t testing.TB, server *testserver.Redis, fetch func() []document) account {
	t.Helper()
	runID, logged := server.RunID(), server.Logged()
	var a account
	testserver.Eventually(t, func() (err error) {
		a, err = settle(fetch(), runID, logged)
		return err
	})
	return a
}

// awaitExactlyOnce waits until each entry of server has arrived, and fails on a repeat or a gap.
func awaitExactlyOnce(t testing.TB, server *testserver.Redis, fetch func() []document) {
	t.Helper()
	if got, want := awaitAccount(t, server, fetch), (account{delivered: server.Logged()}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
