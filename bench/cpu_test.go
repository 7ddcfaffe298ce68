//go:build servers && linux

package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlog-shipper/internal/testserver"
)

// floorVariable makes this binary the bare loop, so that the loop has a process and a heap to itself.
const floorVariable = "BENCH_FLOOR_ADDRESS"

// runFloor prints the nanoseconds of CPU that go-redis needs to fetch an entry and throw it away.
func runFloor(address string) {
	client := redis.NewClient(&redis.Options{Addr: address})
	cpu := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before, fetched := cpu(), 0
	for range 400 {
		entries, err := client.SlowLogGet(context.Background(), 500).Result()
		if err != nil {
			panic(err)
		}
		fetched += len(entries)
	}
	fmt.Println((cpu() - before) / int64(fetched))
}

func floor(b *testing.B, server *testserver.Redis) time.Duration {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{floorVariable + "=" + server.Address}
	output, err := cmd.Output()
	must(b, err)
	nanoseconds, err := strconv.Atoi(strings.TrimSpace(string(output)))
	must(b, err)
	return time.Duration(nanoseconds)
}

// measureCPU ships 10,000 entries a second, and gives the median of three rounds, each with a floor of its own.
func measureCPU(b *testing.B, name string, target float64, stdout *tally, given settings, arrived func() *tally) {
	server := serverWithRing(b, 100000)
	given["REDIS_URL"] = server.Address
	d := startDaemon(b, stdout, given)
	d.await("server_up", 1)
	var costs, floors, ratios []float64
	for range 3 {
		cpu, logged := d.cpu(), server.Logged()
		must(b, load(server, 10000, lasting(5*time.Second)))
		d.await("records_delivered_total", server.Logged())
		cost := float64(d.cpu()-cpu) / float64(server.Logged()-logged)
		bare := float64(floor(b, server))
		costs, floors, ratios = append(costs, cost), append(floors, bare), append(ratios, cost/bare)
	}
	if atFirst, later := arrived().verify(b, server); atFirst+later > 0 {
		b.Fatal("entries were missed")
	}
	ratio := quantile(ratios, 0.5)
	report("CPU an entry, to "+name, fmt.Sprintf("at most %g× the floor", target), ratio <= target,
		"%.1f× (%.1f µs against %.1f µs)", ratio, quantile(costs, 0.5)/1000, quantile(floors, 0.5)/1000)
}

func BenchmarkCPUToStdout(b *testing.B) {
	t := new(tally)
	measureCPU(b, "stdout", 4, t, settings{}, func() *tally { return t })
}

func BenchmarkCPUToFluentd(b *testing.B) {
	forward, t := testserver.StartForward(b), new(tally)
	measureCPU(b, "Fluentd", 6, t, settings{"FLUENTD_URL": forward.Address}, func() *tally {
		// The server acknowledges a chunk before it shows it.
		time.Sleep(2 * time.Second)
		for _, event := range forward.Events(b) {
			t.add(event.Record)
		}
		return t
	})
}

func BenchmarkCPUToOpenSearch(b *testing.B) {
	search, t := startOpenSearch(b), new(tally)
	index := search.UniqueName(b)
	measureCPU(b, "OpenSearch", 6, t, settings{"ELASTICSEARCH_URL": search.URL, "REDIS_INDEX": index}, func() *tally {
		for _, hit := range search.Search(b, index, "tag:redis.slowlog") {
			t.add(hit.Source)
		}
		return t
	})
}
