package testserver

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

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
				stopListening(listener)
				ports.locks = append(ports.locks, lock)
				return port
			}
		}
		_ = lock.Close()
	}
	t.Fatal("no free port")
	return 0
}

// stopListening frees the port at once. Closing alone does not: a child that another test has just
// forked holds a copy of the socket until it execs. On Linux, a shutdown reaches that copy too.
func stopListening(listener net.Listener) {
	if socket, err := listener.(*net.TCPListener).SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = listener.Close()
}
