package discover

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// node is one line of CLUSTER NODES.
type node struct {
	address string
	// master is the ID of the node that this one replicates.
	master string
	// firstSlots is the lowest range that it serves, such as 0-5460.
	firstSlots string
	failed     bool
	shard      string
}

// parseNodes reads lines of this form, and leaves out nodes that have no identity or address yet:
//
//	id ip:port[@bus[,hostname[,name=value]...]] flags master ping pong epoch link slots...
func parseNodes(text string, from contact) map[string]node {
	nodes := map[string]node{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		flags := strings.Split(fields[2], ",")
		n := node{
			address: nodeAddress(fields[1], slices.Contains(flags, "myself"), from),
			master:  fields[3],
			failed:  slices.Contains(flags, "fail") || slices.Contains(flags, "fail?"),
		}
		// Slots in transit come last, in brackets.
		if len(fields) > 8 && !strings.HasPrefix(fields[8], "[") {
			n.firstSlots = fields[8]
		}
		if n.address != "" && !slices.Contains(flags, "handshake") && !slices.Contains(flags, "noaddr") {
			nodes[fields[0]] = n
		}
	}
	return nodes
}

func nodeAddress(field string, myself bool, from contact) string {
	endpoint, extras, _ := strings.Cut(field, ",")
	endpoint, _, _ = strings.Cut(endpoint, "@")
	hostname, _, _ := strings.Cut(extras, ",")
	// An IPv6 address has no brackets here.
	colon := strings.LastIndexByte(endpoint, ':')
	if colon < 0 {
		return ""
	}
	host, port := cmp.Or(strings.ToLower(hostname), strings.Trim(endpoint[:colon], "[]")), endpoint[colon+1:]
	_, notByIP := netip.ParseAddrPort(from.Address)
	// A lone node does not know its own IP, and one that has moved may be the last to learn it.
	if myself && (host == "" || hostname == "" && !from.isSeed && notByIP == nil) {
		return from.Address
	}
	if host == "" || port == "0" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

// shardOf names a shard by its first range of slots: unlike a node's ID, that outlasts a failover,
// and unlike a shard ID, every version has it.
func shardOf(n node, nodes map[string]node) string {
	// Just after a failover, a replica may still name the old master, which names the new.
	for range 3 {
		if n.firstSlots != "" {
			break
		}
		n = nodes[n.master]
	}
	return n.firstSlots
}
