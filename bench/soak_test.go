//go:build servers && linux

package bench

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

// BenchmarkSoak loads two servers. One restarts now and then, and each entry of the other is accounted for.
func BenchmarkSoak(b *testing.B) {
	const duration = 20 * time.Minute
	steady, restarting := serverWithRing(b, 1024), serverWithRing(b, 128)
	forward := testserver.StartForward(b)
	proxy := testserver.StartTCPProxy(b, forward.Address)
	d := startDaemon(b, nil, settings{
		"INSTANCES": "steady,restarting", "REDIS_STEADY_URL": steady.Address, "REDIS_RESTARTING_URL": restarting.Address,
		"FLUENTD_URL": proxy.Address, "QUEUE_SIZE": "1MiB",
	})
	d.await("server_up", 2)
	loaded := make(chan error, 1)
	go func() { loaded <- load(steady, 300, lasting(duration)) }()

	random := rand.New(rand.NewPCG(1, 1))
	var resident, goroutines, descriptors []float64
	for started := time.Now(); time.Since(started) < duration; {
		proxy.Set([]testserver.TCPFault{testserver.Down, testserver.NeverRead, testserver.CloseOnReply}[random.IntN(3)])
		for range 1 + random.IntN(20) {
			restarting.Burst(1 + random.IntN(300))
			time.Sleep(time.Second)
		}
		restarting.Restart()
		proxy.Set(testserver.NoFault)
		time.Sleep(8 * time.Second)
		resident = append(resident, d.residentMiB())
		goroutines, descriptors = append(goroutines, d.metric("go_goroutines")), append(descriptors, d.metric("process_open_fds"))
	}
	must(b, <-loaded)
	d.await("queue_records", 0)
	d.stop()
	time.Sleep(2 * time.Second)
	t := new(tally)
	for _, event := range forward.Events(b) {
		if bytes.Contains(event.Record, []byte(`"instance":"steady"`)) {
			t.add(event.Record)
		}
	}
	t.verify(b, steady)

	// Medians of the second fifth of the run, when it has warmed up, and of the last.
	early := func(samples []float64) float64 { return quantile(samples[len(samples)/5:2*len(samples)/5], 0.5) }
	late := func(samples []float64) float64 { return quantile(samples[4*len(samples)/5:], 0.5) }
	report("20 minutes of load with faults", "memory, goroutines and descriptors flat",
		late(resident) <= 1.1*early(resident) && late(goroutines) <= early(goroutines)+2 && late(descriptors) <= early(descriptors)+2,
		"%.0f to %.0f MiB, %.0f to %.0f goroutines, %.0f to %.0f descriptors, over %d outages and restarts",
		early(resident), late(resident), early(goroutines), late(goroutines), early(descriptors), late(descriptors), len(resident))
}
