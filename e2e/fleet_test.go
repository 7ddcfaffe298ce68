//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

// with is base and more together.
func with(base, more settings) settings {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

// readerACL is the arguments that give a server the user reader, with the password secret.
func readerACL(grants string) []string {
	return strings.Fields("--user reader on >secret " + grants)
}

var asReader = settings{"REDIS_USERNAME": "reader", "REDIS_PASSWORD": "secret"}

// The grants that docs/redis.md gives for each mode.
const (
	singleGrants   = "+slowlog|get +info"
	clusterGrants  = singleGrants + " +cluster|nodes"
	sentinelGrants = "+info +sentinel|masters +sentinel|replicas"
	largeGrants    = singleGrants + " +commandlog|get"
)

func addressesOf(servers ...*testserver.Redis) []string {
	addresses := make([]string, len(servers))
	for i, server := range servers {
		addresses[i] = server.Address
	}
	return addresses
}

var serverUpSeries = regexp.MustCompile(`(?m)^slowlog_shipper_server_up\{.*server="(.*)"\} (\d)$`)

// awaitFleet waits until the daemon reads the servers at up, fails to read those at down, and knows no other.
func (d *daemon) awaitFleet(up []string, down ...string) {
	d.t.Helper()
	want := map[string]bool{}
	for _, address := range slices.Concat(up, down) {
		want[address] = !slices.Contains(down, address)
	}
	testserver.Eventually(d.t, func() error {
		page, err := d.get("/metrics")
		got := map[string]bool{}
		for _, series := range serverUpSeries.FindAllStringSubmatch(page, -1) {
			got[series[1]] = series[2] == "1"
		}
		if err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("servers are up as in %v, want %v", got, want)
		}
		return err
	})
}

// awaitPlace logs on server until a record of it has this shard and role.
func (d *daemon) awaitPlace(server *testserver.Redis, shard, role string) {
	d.t.Helper()
	runID := server.RunID()
	testserver.Eventually(d.t, func() error {
		if err := server.TryBurst(1); err != nil {
			return err
		}
		records := entries(where(d.records(), "redis.run_id", runID))
		if len(records) == 0 {
			return fmt.Errorf("no record of %s", server.Address)
		}
		if last := records[len(records)-1]; last.text("redis.shard") != shard || last.text("redis.slowlog.role") != role {
			return fmt.Errorf("want a %s of shard %q, got %v", role, shard, last)
		}
		return nil
	})
}

// steadyLoad logs entries on each server that is up, until the function that it returns is called.
func steadyLoad(t *testing.T, servers ...*testserver.Redis) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	for _, server := range servers {
		running.Go(func() {
			for {
				_ = server.TryBurst(2)
				select {
				case <-done:
					return
				case <-time.After(40 * time.Millisecond):
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// crash is kill -9 at a moment when server has entries that nobody has read. The function that it
// returns, to be called once the server is back, checks that the lost run is accounted for.
func (d *daemon) crash(server *testserver.Redis) (check func()) {
	runID := server.RunID()
	server.Burst(5)
	logged := server.Logged()
	server.Kill()
	return func() {
		d.t.Helper()
		gap := awaitCount(d.t, 1, func() []document { return gaps(d.records()) })[0]
		expectFields(d.t, gap, map[string]any{"redis.run_id": runID, "redis.gap.reason": "restart", "redis.gap.count": nil})
		records := entries(where(d.records(), "redis.run_id", runID))
		if first := gap.number("redis.gap.first_id"); first != int64(len(records)) {
			d.t.Errorf("%d entries were shipped, and the gap starts at %d", len(records), first)
		}
		if a, err := settle(d.records(), runID, logged); err != nil || a.repeats > 0 {
			d.t.Errorf("the crashed run: %+v, %v", a, err)
		}
	}
}

// expectFields compares values as text. Nil is for a field that must be absent.
func expectFields(t *testing.T, record document, want map[string]any) {
	t.Helper()
	for path, value := range want {
		got := record.field(path)
		if number, is := got.(float64); is {
			got = int64(number)
		}
		if fmt.Sprint(got) != fmt.Sprint(value) {
			t.Errorf("%s is %v, want %v, in %v", path, got, value, record)
		}
	}
}

// expectWarnings stops the daemon, and checks that it logged one warning or error with each text, and no other.
func expectWarnings(t *testing.T, d *daemon, texts ...string) {
	t.Helper()
	d.stop()
	var lines []string
	for line := range strings.Lines(d.stderr.String()) {
		if !strings.Contains(line, `"level":"INFO"`) {
			lines = append(lines, line)
		}
	}
	for _, text := range texts {
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) }); i >= 0 {
			lines = slices.Delete(lines, i, i+1)
		} else {
			t.Errorf("no warning says %q", text)
		}
	}
	if len(lines) > 0 {
		t.Errorf("unexpected warnings:\n%s", strings.Join(lines, ""))
	}
}

// expectNoDenials checks that the server's ACL has refused nothing.
func expectNoDenials(t *testing.T, server *testserver.Redis) {
	t.Helper()
	if denials := server.Do("ACL", "LOG").([]any); len(denials) > 0 {
		t.Errorf("%s denied %v", server.Address, denials)
	}
}
