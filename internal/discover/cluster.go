package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"slowlog-shipper/poller"
)

// contactsPerLookup is how many known nodes are tried before as many seeds are.
const contactsPerLookup = 3

// clusters are those of one instance. Seeds that turn out to be in one cluster share its lookups.
type clusters struct {
	// mu also guards the seeds and nodes of each cluster.
	mu       sync.Mutex
	followed []*cluster
}

func (all *clusters) from(seed poller.Options) *cluster {
	return &cluster{all: all, seed: seed, seeds: []poller.Options{seed}}
}

// cluster follows one Redis Cluster. It asks the nodes in turn, because one that the others have
// forgotten goes on listing itself.
type cluster struct {
	all *clusters
	// seed gives every node its credentials and TLS.
	seed  poller.Options
	seeds []poller.Options
	// nodes is the last good list, by node ID.
	nodes map[string]node
	turn  int
}

type contact struct {
	poller.Options
	isSeed bool
}

func (c *cluster) find(ctx context.Context) (finding, error) {
	var denied, failed error
	for _, contact := range c.contacts() {
		reply, err := ask(ctx, contact.Options, "cluster", "nodes")
		if err != nil && c.nodes == nil {
			return finding{}, errUnreachable
		}
		var nodes map[string]node
		if err == nil {
			nodes, err = c.read(contact, reply)
		}
		if err == nil {
			return c.adopt(nodes), nil
		}
		failed = fmt.Errorf("asking %s for the cluster's nodes: %w", contact.Address, err)
		if _, is := errors.AsType[*denial](err); is {
			denied = failed
		}
	}
	return finding{}, cmp.Or(denied, failed)
}

// contacts is whom to ask this time, in order.
func (c *cluster) contacts() []contact {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	var healthy []poller.Options
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		if n := c.nodes[id]; !n.failed {
			healthy = append(healthy, beside(c.seed, n.address, "").Options)
		}
	}
	c.turn++
	var contacts []contact
	for i := range min(contactsPerLookup, len(healthy)) {
		contacts = append(contacts, contact{healthy[(c.turn+i)%len(healthy)], false})
	}
	for i := range min(contactsPerLookup, len(c.seeds)) {
		contacts = append(contacts, contact{c.seeds[(c.turn+i)%len(c.seeds)], true})
	}
	return contacts
}

// read parses a contact's list, and refuses one that is not of this cluster.
func (c *cluster) read(from contact, reply any) (map[string]node, error) {
	text, err := replyAs[string]("CLUSTER NODES", reply)
	if err != nil {
		return nil, err
	}
	nodes := parseNodes(text, from)
	related := false
	for id := range nodes {
		_, known := c.nodes[id]
		related = related || known
	}
	switch {
	case len(nodes) == 0:
		return nil, errors.New("CLUSTER NODES lists no node with an address")
	case servesSlots(c.nodes) && !servesSlots(nodes):
		return nil, errors.New("it has left the cluster")
	case !related && !from.isSeed:
		// Addresses are reused, and only a seed's word can move us to another cluster.
		return nil, errors.New("it now belongs to another cluster")
	}
	return nodes, nil
}

func servesSlots(nodes map[string]node) bool {
	for _, n := range nodes {
		if n.slots != "" {
			return true
		}
	}
	return false
}

func (c *cluster) adopt(nodes map[string]node) finding {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.nodes == nil {
		if other := c.all.holding(nodes); other != nil {
			other.seeds = append(other.seeds, c.seed)
			return finding{final: true}
		}
		c.all.followed = append(c.all.followed, c)
	}
	var servers []Server
	for id, n := range nodes {
		// A master that was failed over has neither slots nor a master until it is back.
		n.shard = cmp.Or(shardOf(n, nodes), c.nodes[id].shard)
		nodes[id] = n
		servers = append(servers, beside(c.seed, n.address, n.shard))
	}
	c.nodes = nodes
	return finding{servers: servers}
}

// holding is the followed cluster that has each of nodes, if there is one.
func (all *clusters) holding(nodes map[string]node) *cluster {
	for _, c := range all.followed {
		holds := true
		for id := range nodes {
			_, known := c.nodes[id]
			holds = holds && known
		}
		if holds {
			return c
		}
	}
	return nil
}
