//go:build servers && linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

func BenchmarkSlowCommandsBackToBack(b *testing.B) {
	server := testserver.StartRedis(b, "--enable-debug-command", "local", "--slowlog-log-slower-than", "10000")
	t := new(tally)
	startDaemon(b, t, settings{"REDIS_URL": server.Address}).await("server_up", 1)
	for started := time.Now(); time.Since(started) < time.Minute; {
		server.Do("DEBUG", "SLEEP", "0.01")
	}
	atFirst, later := t.verify(b, server)
	report("Ring of 128, commands of 10 ms back to back for 60 s", "none missed", atFirst+later == 0, "%d of %d missed", atFirst+later, server.Logged())
}

func storm(b *testing.B, what string, ring, perSecond int) {
	const duration = 20 * time.Second
	server, t := serverWithRing(b, ring), new(tally)
	startDaemon(b, t, settings{"REDIS_URL": server.Address}).await("server_up", 1)
	must(b, load(server, perSecond, lasting(duration)))
	atFirst, later := t.verify(b, server)
	reached := float64(server.Logged()) / duration.Seconds()
	report(what, "none missed after the storm's first poll", later == 0 && reached > 0.98*float64(perSecond),
		"%d of %d missed after it, %d before", later, server.Logged(), atFirst)
}

func BenchmarkStormInADefaultRing(b *testing.B) {
	storm(b, "Ring of 128, 1,000 entries/s for 20 s", 128, 1000)
}

func BenchmarkStormInALongRing(b *testing.B) {
	storm(b, "Ring of 10,000, 50,000 entries/s for 20 s", 10000, 50000)
}

// BenchmarkPollingSooner weighs being ready for a storm against what that costs while there is none.
func BenchmarkPollingSooner(b *testing.B) {
	server, t := serverWithRing(b, 128), new(tally)
	d := startDaemon(b, t, settings{"REDIS_URL": server.Address, "REDIS_INTERVAL": "50ms"})
	d.await("server_up", 1)
	cpu, busy := d.cpu(), commandTime(server)
	time.Sleep(idleTime)
	cpu, busy = d.cpu()-cpu, commandTime(server)-busy
	must(b, load(server, 1000, lasting(5*time.Second)))
	atFirst, later := t.verify(b, server)
	rows = append(rows, fmt.Sprintf("| Ring of 128, 1,000 entries/s, with `INTERVAL=50ms` | none | %d missed; idle, %.3f%% of Redis's time and %.1f%% of a core | |",
		atFirst+later, 100*float64(busy)/float64(idleTime), 100*float64(cpu)/float64(idleTime)))
}
