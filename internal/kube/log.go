package kube

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

var klogRouted sync.Once

// routeKlog sends client-go's own log to log, at debug level: it reports each failed attempt as an
// error, where this package reports an outage once. Only the first call counts, since that log is
// global and cannot be changed while it is in use.
func routeKlog(log *slog.Logger) {
	klogRouted.Do(func() { klog.SetSlogLogger(slog.New(demoted{log.Handler()})) })
}

// demoted logs at debug level. It drops client-go's verbose levels, which print whole requests.
type demoted struct{ slog.Handler }

func (d demoted) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && d.Handler.Enabled(ctx, slog.LevelDebug)
}

func (d demoted) Handle(ctx context.Context, record slog.Record) error {
	// logr passes errors on without asking Enabled.
	if !d.Enabled(ctx, record.Level) {
		return nil
	}
	record.Level = slog.LevelDebug
	return d.Handler.Handle(ctx, record)
}

func (d demoted) WithAttrs(attrs []slog.Attr) slog.Handler {
	return demoted{d.Handler.WithAttrs(attrs)}
}

func (d demoted) WithGroup(name string) slog.Handler { return demoted{d.Handler.WithGroup(name)} }

// outage logs a run of failures when it begins and when it ends. It serves one goroutine at a time.
type outage struct {
	log          *slog.Logger
	begins, ends string
	// grant is the RBAC rule that the requests need.
	grant string

	failing, refused bool
}

// note takes the result of a request.
func (o *outage) note(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	refused := apierrors.IsForbidden(err)
	switch {
	case err == nil && o.failing:
		o.log.Info(o.ends)
	case refused && !o.refused:
		o.log.Error(o.begins, "error", err, "advice", "grant the service account "+o.grant)
	case err != nil && !o.failing:
		o.log.Warn(o.begins, "error", err)
	}
	o.failing = err != nil
	o.refused = o.failing && (refused || o.refused)
}
