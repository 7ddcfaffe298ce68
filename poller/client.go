package poller

import (
	"crypto/tls"
	"time"
)

// Options says how to reach one server.
type Options struct {
	// Network is "tcp", the default, or "unix".
	Network string
	// Address is host:port, or the path of a unix socket.
	Address string
	// TLS is called for each new connection, so that rotated files take effect. Nil means plain text.
	// An empty ServerName stands for the host in Address.
	TLS func() (*tls.Config, error)
	// Credentials is called for each new connection. It may be nil.
	Credentials func() (username, password string, err error)
	// Timeout bounds each exchange, connecting included.
	Timeout time.Duration
}
