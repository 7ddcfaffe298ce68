package testserver

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Interceptor handles a request in the real server's place. Upstream is that server.
type Interceptor func(w http.ResponseWriter, r *http.Request, upstream http.Handler)

// HTTPProxy stands before a real server to add TLS, authentication or faults.
type HTTPProxy struct {
	URL         string
	interceptor atomic.Pointer[Interceptor]
}

// StartHTTPProxy passes every request on to the URL target. It speaks TLS if secure is not nil.
func StartHTTPProxy(t testing.TB, target string, secure *tls.Config) *HTTPProxy {
	t.Helper()
	parsed, err := url.Parse(target)
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	upstream := httputil.NewSingleHostReverseProxy(parsed)
	upstream.Transport, upstream.ErrorLog = &http.Transport{DisableKeepAlives: true}, quiet
	p := &HTTPProxy{}
	p.Intercept(nil)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*p.interceptor.Load())(w, r, upstream)
	}))
	server.Config.ErrorLog = quiet
	if server.TLS = secure; secure != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.URL = server.URL
	return p
}

// Intercept gives later requests to interceptor, or with nil to the real server again.
func (p *HTTPProxy) Intercept(interceptor Interceptor) {
	if interceptor == nil {
		interceptor = func(w http.ResponseWriter, r *http.Request, upstream http.Handler) { upstream.ServeHTTP(w, r) }
	}
	p.interceptor.Store(&interceptor)
}

// Answer replies to every request with this status and body.
func Answer(status int, body string) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Hang never replies.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// DropReply lets the real server act on the request, and then closes the connection.
func DropReply(_ http.ResponseWriter, r *http.Request, upstream http.Handler) {
	upstream.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
