package discover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"slowlog-shipper/internal/config"
	"slowlog-shipper/poller"
)

var errNoSuchMaster = errors.New("the Sentinel does not monitor")

// sentinel asks one Sentinel for masters and their replicas. It lists dead ones too.
type sentinel struct {
	// contact reaches the Sentinel, and data is how the servers that it names are reached.
	contact, data poller.Options
	names         []string
	// borrowed says that contact's credentials are those of the data servers, and may be refused.
	borrowed bool
	answered bool
	// replicasDenied stands until deniedUntil.
	replicasDenied error
	deniedUntil    time.Time
}

// newSentinel logs in with the instance's credentials for Sentinels, or else with fallback.
func newSentinel(instance config.Instance, seed poller.Options, fallback config.Credentials) *sentinel {
	s := &sentinel{contact: seed, data: seed, names: instance.MasterNames}
	if s.contact.Credentials = instance.SentinelCredentials; s.contact.Credentials == nil {
		s.contact.Credentials, s.borrowed = fallback, fallback != nil
	}
	if instance.Credentials != nil {
		s.data.Credentials = instance.Credentials
	}
	return s
}

func (s *sentinel) find(ctx context.Context) (finding, error) {
	servers, err := s.list(ctx, s.contact)
	if isLoginRefused(err) && s.borrowed {
		anonymous := s.contact
		anonymous.Credentials = nil
		if servers, err = s.list(ctx, anonymous); len(servers) > 0 {
			s.contact, s.borrowed = anonymous, false
		}
	}
	switch {
	case isLoginRefused(err):
		refusal, _ := errors.AsType[poller.ServerError](err)
		err = fmt.Errorf("check the instance's SENTINEL_USERNAME and SENTINEL_PASSWORD: %w", refusal)
	case err != nil && !s.answered:
		return finding{}, errUnreachable
	}
	if err != nil {
		err = fmt.Errorf("asking the Sentinel at %s: %w", s.contact.Address, err)
	}
	return finding{servers: servers, fromSentinel: true}, err
}

func (s *sentinel) list(ctx context.Context, contact poller.Options) ([]Server, error) {
	client := poller.NewClient(contact)
	defer func() { _ = client.Close() }()
	replies, err := client.Pipeline(ctx, []any{"sentinel", "masters"})
	if err != nil {
		return nil, err
	}
	s.answered = true
	monitored, err := replyAs[[]any]("SENTINEL MASTERS", replies[0])
	if err != nil {
		return nil, err
	}
	masters, unknown := s.choose(monitored)
	if len(masters) == 0 {
		return nil, unknown
	}
	replicas, err := s.replicas(ctx, client, masters)
	if err == nil {
		err = unknown
	}
	return append(masters, replicas...), err
}

// choose keeps the masters that were asked for. The error names those that are missing.
func (s *sentinel) choose(monitored []any) ([]Server, error) {
	var masters []Server
	var names []string
	for _, item := range monitored {
		name, address := describedAs(item)
		names = append(names, name)
		if address != "" && (len(s.names) == 0 || slices.Contains(s.names, name)) {
			masters = append(masters, beside(s.data, address, name))
		}
	}
	missing := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return slices.Contains(names, name) })
	switch {
	case len(missing) > 0:
		slices.Sort(names)
		return masters, fmt.Errorf("%w %q: set the instance's MASTER_NAME from %q", errNoSuchMaster, missing, names[:min(len(names), 20)])
	case len(masters) == 0:
		return nil, fmt.Errorf("%w any master", errNoSuchMaster)
	}
	return masters, nil
}

func (s *sentinel) replicas(ctx context.Context, client *poller.Client, masters []Server) ([]Server, error) {
	if time.Now().Before(s.deniedUntil) {
		return nil, s.replicasDenied
	}
	commands := make([][]any, len(masters))
	for i, master := range masters {
		commands[i] = []any{"sentinel", "replicas", master.Shard}
	}
	replies, err := client.Pipeline(ctx, commands...)
	if err != nil {
		return nil, err
	}
	var replicas []Server
	for i, reply := range replies {
		items, err := replyAs[[]any]("SENTINEL REPLICAS", reply)
		if denied, is := errors.AsType[*denial](err); is {
			if strings.Contains(denied.refusal.Error(), "No such master") {
				continue // It was removed between our two questions.
			}
			denied.partial = true
			s.replicasDenied, s.deniedUntil = denied, time.Now().Add(deniedRetry)
		}
		if err != nil {
			return replicas, err
		}
		for _, item := range items {
			if _, address := describedAs(item); address != "" {
				replicas = append(replicas, beside(s.data, address, masters[i].Shard))
			}
		}
	}
	return replicas, nil
}

// describedAs reads Sentinel's description of one server, a flat list of names and values.
func describedAs(item any) (name, address string) {
	pairs, _ := item.([]any)
	fields := map[string]string{}
	for i := 0; i+1 < len(pairs); i += 2 {
		key, _ := pairs[i].(string)
		fields[key], _ = pairs[i+1].(string)
	}
	if fields["ip"] == "" || fields["port"] == "" {
		return fields["name"], ""
	}
	return fields["name"], net.JoinHostPort(strings.ToLower(fields["ip"]), fields["port"])
}
