//go:build long

package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"slowlog-shipper/internal/testserver"
)

// Each case compiles the pipeline with one fault in it, through an overlay that leaves the source alone.
func TestTheCheckerBites(t *testing.T) {
	for _, m := range []struct{ name, file, right, wrong string }{
		{"the cursor skips an entry", "dedupe/dedupe.go", "if stamp.ID >= c.Next {", "if stamp.ID > c.Next {"},
		{"the cursor repeats an entry", "dedupe/dedupe.go", "if stamp.ID >= c.Next {", "if stamp.ID >= c.Next-1 {"},
		{"an overrun is miscounted", "dedupe/dedupe.go", "gap.Count = oldest - c.Next", "gap.Count = oldest - c.Next - 1"},
		{"a restart has no gap", "dedupe/dedupe.go", "if ended != nil {", "if ended != nil && false {"},
		{"the cursor moves without its commit", "internal/shipper/poll.go", "w.book.end(move, stored)", "w.book.end(move, true)"},
		{"two addresses ship one server twice", "internal/shipper/book.go", "overtaken := p.movedAt > since", "overtaken := since == 1<<63"},
		{"a checkpoint runs ahead of the sink", "internal/shipper/shared.go", "if !s.shipper.queue.DrainedTo(name, pending.mark) {", "if false {"},
		{"sending does not resume in time", "internal/shipper/send.go", "sendTimeout  = 20 * time.Second", "sendTimeout  = 40 * time.Second"},
		{"a record to retry is dropped", "internal/queue/settle.go", "if left == 0 {", "if true {"},
		{"a rejected record has no gap", "internal/queue/settle.go", "rejected = appendGap(rejected, gap)", "_ = gap"},
		{"an evicted batch has no gap", "internal/queue/evict.go", "for _, gap := range gaps {", "for _, gap := range gaps[1:] {"},
		{"a batch is evicted while it is sent", "internal/queue/evict.go", "t.queue.taken[lane].batches", "0"},
		{"a gap merges after it was sent", "internal/queue/gaps.go", "waiting <= gapsPerLoad", "waiting <= 0"},
		{"a merged gap is miscounted", "internal/queue/gaps.go", "new(*a.Count + *b.Count)", "new(*a.Count)"},
		{"a damaged file has no gap", "internal/queue/damage.go", "q.startAfresh(lanes)", "q.startAfresh(lanes[:0])"},
		{"values are not redacted", "internal/shipper/follow.go", "NewRedactor(instance.Redact,", `NewRedactor("none",`},
	} {
		t.Run(m.name, func(t *testing.T) {
			path, dir := filepath.Join(testserver.Root(), m.file), t.TempDir()
			source, err := os.ReadFile(path)
			if err != nil || strings.Count(string(source), m.right) != 1 {
				t.Fatalf("%s must hold %q once (%v)", m.file, m.right, err)
			}
			broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
			replacement, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: broken}})
			for name, text := range map[string]string{broken: strings.Replace(string(source), m.right, m.wrong, 1), overlay: string(replacement)} {
				if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, _ := exec.Command("go", "test", "-overlay", overlay, ".", "-schedules", "2000").CombinedOutput()
			_, finding, caught := strings.Cut(string(output), ": seed ")
			if !caught {
				t.Fatalf("not caught:\n%s", output)
			}
			t.Logf("seed %.150s", strings.Join(strings.Fields(finding), " "))
		})
	}
}
