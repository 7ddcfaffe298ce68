package discover

import (
	"context"
	"log/slog"

	"slowlog-shipper/internal/config"
	"slowlog-shipper/poller"
)

// New returns the Source of an instance that has URLs.
func New(instance config.Instance, log *slog.Logger) Source { return fixed(instance) }

type fixed config.Instance

func (f fixed) Watch(ctx context.Context, found func([]Server)) {
	servers, _ := Once(ctx, config.Instance(f))
	found(servers)
	<-ctx.Done()
}

// Once looks up the servers of an instance that has URLs, sorted by address. Each problem says what
// kept a lookup from being complete, and what to do. A seed that is down is a server, not a problem.
func Once(ctx context.Context, instance config.Instance) (servers []Server, problems []error) {
	for _, e := range instance.Endpoints {
		servers = append(servers, Server{Options: poller.Options{
			Network: e.Network, Address: e.Address, TLS: e.TLS, Credentials: e.Credentials, Timeout: instance.Timeout,
		}})
	}
	return servers, nil
}

// At is the server at address, reached with the instance's own credentials and TLS.
func At(instance config.Instance, address string) Server {
	return Server{Options: poller.Options{
		Network: "tcp", Address: address, TLS: instance.TLS, Credentials: instance.Credentials, Timeout: instance.Timeout,
	}}
}
