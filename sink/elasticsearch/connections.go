package elasticsearch

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// connectTimeout leaves time to try another node.
	connectTimeout = 5 * time.Second
	// renewAfter is how soon rotated certificates and changed DNS take effect while all goes well.
	renewAfter = time.Minute
)

// connections is an http.RoundTripper whose credentials and certificates are always fresh.
// It follows no redirect, so credentials and records go only where the user sent them.
type connections struct {
	options Options

	mu      sync.Mutex
	pool    *http.Transport
	created time.Time
}

func (c *connections) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if err := c.authorize(request); err != nil {
		return nil, err
	}
	// This sends nothing. It lets net/http repeat a request that met a connection closed while idle.
	request.Header["Idempotency-Key"] = nil
	pool, err := c.currentPool()
	if err != nil {
		return nil, err
	}
	response, err := pool.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusUnauthorized {
		c.discard()
	}
	return response, err
}

func (c *connections) authorize(request *http.Request) error {
	switch {
	case c.options.APIKey != nil:
		key, err := c.options.APIKey()
		request.Header.Set("Authorization", "ApiKey "+key)
		return err
	case c.options.Password != nil:
		password, err := c.options.Password()
		request.SetBasicAuth(c.options.Username, password)
		return err
	case c.options.Username != "":
		request.SetBasicAuth(c.options.Username, "")
	}
	return nil
}

func (c *connections) currentPool() (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pool != nil && time.Since(c.created) < renewAfter {
		return c.pool, nil
	}
	pool := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConnsPerHost:    2 * maxActive,
		IdleConnTimeout:        renewAfter / 2,
		MaxResponseHeaderBytes: 64 << 10,
	}
	if c.options.TLS != nil {
		var err error
		if pool.TLSClientConfig, err = c.options.TLS(); err != nil {
			return nil, err
		}
	}
	if c.pool != nil {
		c.pool.CloseIdleConnections()
	}
	c.pool, c.created = pool, time.Now()
	return pool, nil
}

// discard closes the connections, each once it is idle.
func (c *connections) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pool != nil {
		c.pool.CloseIdleConnections()
		c.pool = nil
	}
}
