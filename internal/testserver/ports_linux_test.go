package testserver

import (
	"fmt"
	"net"
	"os/exec"
	"sync"
	"testing"
)

// keepForking starts children until the test ends, as the tests that run beside any other do.
func keepForking(t *testing.T) {
	var forking sync.WaitGroup
	t.Cleanup(forking.Wait)
	for range 4 {
		forking.Go(func() {
			for t.Context().Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
}

func TestAFreePortCanBeTakenAtOnceWhileOthersFork(t *testing.T) {
	keepForking(t)
	for range 300 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", FreePort(t)))
		must(t, err)
		stopListening(listener)
	}
}

func TestAProxyComesBackOnItsPortWhileOthersFork(t *testing.T) {
	proxy := StartTCPProxy(t, "")
	keepForking(t)
	for range 300 {
		proxy.Set(NeverRead)
		conn, err := net.Dial("tcp", proxy.Address)
		must(t, err)
		must(t, conn.Close())
	}
}
