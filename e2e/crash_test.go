//go:build servers

package e2e

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

// storm logs entries until the function that it returns is called.
func storm(t *testing.T, server *testserver.Redis) (end func()) {
	ended := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		for {
			if err := server.TryBurst(4); err != nil {
				t.Error(err)
			}
			select {
			case <-ended:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	end = sync.OnceFunc(func() {
		close(ended)
		group.Wait()
	})
	t.Cleanup(end)
	return end
}

// killOften kills 50 daemons in a storm, and leaves one more running after it.
func killOften(t *testing.T, given settings) *testserver.Redis {
	server := testserver.StartRedis(t, "--slowlog-max-len", "100000")
	given["REDIS_URL"], given["STATE_DIR"] = server.Address, t.TempDir()
	random := rand.New(rand.NewPCG(1, 2))
	endStorm := storm(t, server)
	for i := range 50 {
		d := startDaemon(t, given)
		// Most die at work, and some while they start.
		if i%5 != 0 {
			d.awaitLog("reading the server")
		}
		time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		if !d.Running() {
			t.Fatal("the daemon exited by itself")
		}
		d.Kill()
	}
	endStorm()
	startDaemon(t, given)
	return server
}

func TestKilledFiftyTimesEachEntryIsInOpenSearchOnce(t *testing.T) {
	t.Parallel()
	search := sharedOpenSearch(t)
	index := search.UniqueName(t)
	server := killOften(t, settings{"ELASTICSEARCH_URL": search.URL, "REDIS_INDEX": index})
	awaitExactlyOnce(t, server, indexed(t, index))
}

func TestKilledFiftyTimesEachRepeatAtFluentdHasTheSameID(t *testing.T) {
	t.Parallel()
	forward := testserver.StartForward(t)
	server := killOften(t, settings{"FLUENTD_URL": forward.Address})
	got := awaitAccount(t, server, forwarded(t, forward))
	if t.Logf("%+v", got); got.delivered != server.Logged() || got.counted > 0 {
		t.Errorf("of %d entries", server.Logged())
	}
}
