package record

import "slowlog-shipper/poller"

// Origin says where a run of entries came from. What is unknown is empty.
// The queue stores it as JSON, so its tags are part of the state format.
type Origin struct {
	Instance string     `json:"instance"`
	Log      poller.Log `json:"log"`
	RunID    string     `json:"run_id,omitempty"`
	Version  string     `json:"version,omitempty"`
	Role     string     `json:"role,omitempty"`
	Shard    string     `json:"shard,omitempty"`
	// Address is host:port, or the path of a unix socket.
	Address   string            `json:"address,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Pod       string            `json:"pod,omitempty"`
	Node      string            `json:"node,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}
