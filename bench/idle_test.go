//go:build servers && linux

package bench

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

const idleTime = 30 * time.Second

// commandTime is how long the server has spent in commands, by its own statistics.
func commandTime(server *testserver.Redis) (total time.Duration) {
	for _, match := range regexp.MustCompile(`,usec=(\d+)`).FindAllStringSubmatch(server.Do("INFO", "commandstats").(string), -1) {
		microseconds, _ := strconv.Atoi(match[1])
		total += time.Duration(microseconds) * time.Microsecond
	}
	return total
}

func BenchmarkIdle(b *testing.B) {
	server, t := serverWithRing(b, 128), new(tally)
	server.Log(slices.Repeat([][]any{numbered(0)}, 127)...)
	d := startDaemon(b, t, settings{"REDIS_URL": server.Address})
	t.verify(b, server)
	d.await("queue_records", 0)
	time.Sleep(3 * time.Second)

	written, busy := d.proc("io", "write_bytes"), commandTime(server)
	time.Sleep(idleTime)
	written, share := d.proc("io", "write_bytes")-written, 100*float64(commandTime(server)-busy)/float64(idleTime)
	report("Idle, one server", "at most 38 MiB resident, no disk write, under 0.01% of Redis's time",
		d.residentMiB() <= 38 && written == 0 && share < 0.01, "%.1f MiB, %.0f bytes written, %.4f%%", d.residentMiB(), written, share)
}

func BenchmarkManyServers(b *testing.B) {
	var addresses []string
	measure := func(count int) (mebibytes, percent float64) {
		for len(addresses) < count {
			server := testserver.StartRedis(b, "--hz", "1", "--maxclients", "16")
			server.Burst(2)
			addresses = append(addresses, server.Address)
		}
		d := startDaemon(b, nil, settings{"REDIS_URL": strings.Join(addresses, ",")})
		defer d.stop()
		d.await("records_delivered_total", 2*int64(count))
		time.Sleep(5 * time.Second)
		cpu := d.cpu()
		time.Sleep(idleTime)
		mebibytes, percent = d.residentMiB(), 100*float64(d.cpu()-cpu)/float64(idleTime)
		d.await("server_up", int64(count))
		return mebibytes, percent
	}
	fewMiB, fewCPU := measure(100)
	manyMiB, manyCPU := measure(1000)
	report("Idle, 100 and then 1,000 servers", "at most 100 MiB and 15% of a core at 1,000; growth no worse than linear",
		manyMiB <= 100 && manyCPU <= 15 && manyMiB <= 10*fewMiB && manyCPU <= 10*fewCPU,
		"%.0f MiB and %.1f%%, then %.0f MiB and %.1f%%", fewMiB, fewCPU, manyMiB, manyCPU)
}
