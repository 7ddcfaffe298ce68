//go:build servers && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"sigs.k8s.io/yaml"

	"slowlog-shipper/internal/testserver"
)

func chartLimitMiB(b *testing.B) float64 {
	text, err := os.ReadFile(filepath.Join(testserver.Root(), "deploy", "helm", "slowlog-shipper", "values.yaml"))
	must(b, err)
	var values struct {
		Resources struct{ Limits struct{ Memory string } }
	}
	must(b, yaml.Unmarshal(text, &values))
	limit, err := humanize.ParseBytes(values.Resources.Limits.Memory)
	must(b, err)
	return float64(limit >> 20)
}

func BenchmarkFullQueue(b *testing.B) {
	server, dir := serverWithRing(b, 100000), b.TempDir()
	given := settings{"REDIS_URL": server.Address, "STATE_DIR": dir}
	d := startDaemon(b, nil, settings{"REDIS_URL": server.Address, "STATE_DIR": dir, "FLUENTD_URL": fmt.Sprint("127.0.0.1:", testserver.FreePort(b))})
	d.await("server_up", 1)
	var heap float64
	var sampled time.Duration
	must(b, load(server, 40000, func(elapsed time.Duration) bool {
		if elapsed-sampled < 250*time.Millisecond {
			return true
		}
		sampled, heap = elapsed, max(heap, d.heapMiB())
		return d.metric("slowlog_shipper_entries_missed_total", `reason="queue_full"`) < 200000
	}))
	time.Sleep(time.Second)
	resident, held := d.peakMiB(), d.metric("slowlog_shipper_queue_records")
	d.Kill()
	file, err := os.Stat(filepath.Join(dir, "state.db"))
	must(b, err)

	t := new(tally)
	d = startDaemon(b, t, given)
	for d.metric("slowlog_shipper_queue_records") > 0 {
		heap = max(heap, d.heapMiB())
		time.Sleep(50 * time.Millisecond)
	}
	t.verify(b, server)
	resident, limit := max(resident, d.peakMiB()), chartLimitMiB(b)
	report("A full 256 MiB queue, filling and draining", fmt.Sprintf("heap at most 64 MiB; start-up under 1 s; fits the chart's %.0f MiB", limit),
		heap <= 64 && d.startup < time.Second && resident <= limit,
		"heap %.0f MiB; %d ms; %.0f MiB resident at most. %.1f million records in a file of %d MiB",
		heap, d.startup.Milliseconds(), resident, held/1e6, file.Size()>>20)
}
