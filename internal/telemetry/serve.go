package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Serve answers /metrics, /healthz and /readyz on address until the result is closed.
// It is called once the daemon has started, so whatever answers at all is ready. Neither probe
// depends on Redis or the sink: restarting the daemon would mend neither, and may lose its queue.
func (m *Metrics) Serve(address string, log *slog.Logger) (io.Closer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w: set SLOWLOG_LISTEN to a free address, or to off", err)
	}
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", ok)
	routes.HandleFunc("GET /readyz", ok)
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
	}
	go func() { _ = server.Serve(listener) }()
	return server, nil
}
