package testserver

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Balancer is one address before several real servers.
type Balancer struct {
	Address string
	mu      sync.Mutex
	target  string
	open    []net.Conn
}

// StartBalancer passes connections on to target, which is host:port.
func StartBalancer(t testing.TB, target string) *Balancer {
	t.Helper()
	b := &Balancer{target: target}
	b.Address = serveTCP(t, b.serve)
	return b
}

// Switch closes every open connection, and passes later ones on to target.
func (b *Balancer) Switch(target string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range b.open {
		_ = conn.Close()
	}
	b.target, b.open = target, nil
}

func (b *Balancer) serve(client net.Conn) {
	b.mu.Lock()
	target := b.target
	b.open = append(b.open, client)
	b.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
