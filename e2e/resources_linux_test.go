//go:build servers

package e2e

import (
	"testing"

	"golang.org/x/sys/unix"

	"slowlog-shipper/internal/testserver"
)

// A limit of 0 on the size of files fails every write, as a full copy-on-write disk does, and needs no root.
func TestAFullDiskStopsReadingButNotSending(t *testing.T) {
	t.Parallel()
	o := startOutage(t, "16MiB")
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(o.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	o.queue(3000)
	limitFiles(0)
	o.server.Burst(50)
	o.awaitLog("cannot write to the state directory")
	o.awaitMetric("slowlog_shipper_state_writable", func(writable float64) bool { return writable == 0 })

	o.proxy.Set(testserver.NoFault)
	awaitCount(t, 3000, forwarded(t, o.forward))
	limitFiles(unix.RLIM_INFINITY)
	o.awaitLog("can be written again")
	awaitExactlyOnce(t, o.server, forwarded(t, o.forward))
}

func TestFaultsLeakNoGoroutineOrDescriptor(t *testing.T) {
	t.Parallel()
	o := startOutage(t, "16MiB")
	round := func() {
		o.proxy.Set(testserver.CloseOnReply)
		o.queue(5)
		o.server.Do("CLIENT", "KILL", "TYPE", "normal", "SKIPME", "yes")
		o.awaitPolls(1)
		o.proxy.Set(testserver.NoFault)
		o.awaitMetric("slowlog_shipper_queue_records", func(waiting float64) bool { return waiting == 0 })
	}
	round()
	before := map[string]float64{}
	for _, name := range []string{"go_goroutines", "process_open_fds"} {
		if before[name], _ = o.metric(name); before[name] == 0 {
			t.Fatalf("no %s", name)
		}
	}
	for range 15 {
		round()
	}
	for name, count := range before {
		// Scraping takes a few of each, and a leak would take one or more a round.
		o.awaitMetric(name, func(now float64) bool { return now <= count+3 })
	}
}
