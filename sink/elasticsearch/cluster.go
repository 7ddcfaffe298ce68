package elasticsearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/elastic/go-elasticsearch/v8/esapi"

	"slowlog-shipper/sink/internal/advice"
)

// maxReplyBytes bounds every reply. A bulk reply that echoes a value of each record is far smaller.
const maxReplyBytes = 8 << 20

// cluster sends each request to a node that works. The transport's own pool is not used for that,
// because it takes a 503 for health and starts a long-lived goroutine at every failure.
type cluster struct {
	nodes       []node
	preferred   atomic.Int64
	connections *connections
}

type node struct {
	url       string
	transport esapi.Transport
}

// request makes a new request each time, since sending one uses up its body.
type request func() esapi.Request

// reply is where the JSON of a successful answer goes.
type reply interface {
	// plausible tells a cluster's answer from whatever else says 200.
	plausible() bool
}

func newCluster(options Options) (*cluster, error) {
	if len(options.URLs) == 0 {
		return nil, errors.New("no URL for Elasticsearch")
	}
	c := &cluster{connections: &connections{options: options}}
	for i, text := range options.URLs {
		address, err := url.Parse(strings.TrimRight(text, "/"))
		if err != nil || address.Host == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https" {
			return nil, fmt.Errorf("URL %d for Elasticsearch must be like https://host:9200, with no credentials", i+1)
		}
		transport, err := elastictransport.NewClient(
			elastictransport.WithURLs(address), elastictransport.WithTransport(c.connections),
			elastictransport.WithDisableRetry(), elastictransport.WithUserAgent("slowlog-shipper"))
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, node{url: address.Scheme + "://" + address.Host + address.Path, transport: transport})
	}
	// A fleet of shippers then spreads over the nodes.
	c.preferred.Store(rand.Int64N(int64(len(c.nodes))))
	return c, nil
}

// do tries the nodes in turn, until one answers for the whole cluster.
func (c *cluster) do(ctx context.Context, request request, into reply) error {
	var err error
	count := int64(len(c.nodes))
	first := c.preferred.Load()
	for offset := range count {
		i := (first + offset) % count
		failure := c.nodes[i].do(ctx, request, into)
		if refused, ok := errors.AsType[*refusal](failure); failure == nil || ok && refused.clusterWide() {
			return failure
		}
		c.preferred.CompareAndSwap(i, (i+1)%count)
		if err == nil {
			err = failure
		} else {
			err = fmt.Errorf("%w; and %w", err, failure)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

func (n node) do(ctx context.Context, request request, into reply) error {
	response, err := request().Do(ctx, n.transport)
	if err != nil {
		return n.unreachable(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return n.unreachable(err)
	}
	if response.IsError() || json.Unmarshal(body, into) != nil || !into.plausible() {
		return newRefusal(n.url, response, body)
	}
	return nil
}

func (n node) unreachable(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer in time; check the network and the cluster's load: %w", n.url, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closed the connection without a whole answer; see its log, and check whether it expects https: %w", n.url, err)
	}
	return fmt.Errorf("reaching %s: %w", n.url, advice.Connection(err))
}

// clusterWide reports whether every other node would refuse in the same way.
func (r *refusal) clusterWide() bool {
	return r.status == http.StatusRequestEntityTooLarge || r.cause.Type != "" && r.status < http.StatusInternalServerError
}
