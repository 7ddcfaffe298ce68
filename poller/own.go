package poller

import (
	"slices"
	"strings"
)

// clientName marks every shipper's connections, so that two on one server do not feed each other.
const clientName = "slowlog-shipper"

// withoutOwn drops our commands, which a low threshold logs like any other.
func withoutOwn(entries []Entry) []Entry {
	addresses := map[string]bool{}
	for i := range entries {
		if signed(&entries[i]) {
			addresses[entries[i].ClientAddress] = true
		}
	}
	if len(addresses) == 0 {
		return entries
	}
	return slices.DeleteFunc(entries, func(e Entry) bool {
		// go-redis shakes hands before the connection can be named.
		return signed(&e) || addresses[e.ClientAddress] && isHandshake(&e)
	})
}

func signed(e *Entry) bool {
	if e.ClientName != "" || len(e.Args) == 0 {
		return e.ClientName == clientName
	}
	name := e.Args[0]
	return len(name) > 1 && 'a' <= name[0] && name[0] <= 'z' && 'A' <= name[len(name)-1] &&
		name[len(name)-1] <= 'Z' && name == sign(name)
}

func isHandshake(e *Entry) bool {
	return e.ClientName == "" && len(e.Args) > 0 && (strings.EqualFold(e.Args[0], "hello") || strings.EqualFold(e.Args[0], "auth"))
}
