// Package testserver starts the real servers that tests and benchmarks run against.
// Each listens on loopback and stops with its test. A missing program is installed, or fails the test.
package testserver

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Root is the top of the repository.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Tool is the path that scripts/tool gives for name.
func Tool(t testing.TB, name string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(Root(), "scripts", "tool"), name)
	cmd.Stderr = &stderr
	path, err := cmd.Output()
	if err != nil {
		t.Fatalf("getting %s: %v\n%s", name, err, &stderr)
	}
	return strings.TrimSpace(string(path))
}

// Ports come from below the kernel's ephemeral range, so that no outgoing connection takes
// the port of a server that is stopped for a while.
const firstPort, portCount = 12000, 18000

var ports = struct {
	sync.Mutex
	next  int
	locks []*os.File
}{next: os.Getpid() * 97}

// FreePort is a port that no other test, in this process or another, is given.
func FreePort(t testing.TB) int {
	t.Helper()
	ports.Lock()
	defer ports.Unlock()
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("slowlog-shipper-ports-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for range portCount {
		ports.next++
		port := firstPort + ports.next%portCount
		lock, err := os.Create(filepath.Join(dir, fmt.Sprint(port)))
		if err != nil {
			t.Fatal(err)
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
				_ = listener.Close()
				ports.locks = append(ports.locks, lock)
				return port
			}
		}
		_ = lock.Close()
	}
	t.Fatal("no free port")
	return 0
}

// Patience is how long Eventually waits. It is generous because it only decides when to give up.
const Patience = 90 * time.Second

// Eventually waits until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
