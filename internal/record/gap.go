package record

import "time"

// Reason says why entries are missing.
type Reason string

// The reasons that a gap can give.
const (
	Overrun    Reason = "overrun"
	Restart    Reason = "restart"
	Handover   Reason = "handover"
	Unreadable Reason = "unreadable"
	QueueFull  Reason = "queue_full"
	Rejected   Reason = "rejected"
	StateLost  Reason = "state_lost"
)

// Reasons lists every Reason.
var Reasons = []Reason{Overrun, Restart, Handover, Unreadable, QueueFull, Rejected, StateLost}

// Gap stands for entries that will not be delivered. A number that is not certain is nil.
// The queue stores it as JSON, so its tags are part of the state format.
type Gap struct {
	Origin  Origin    `json:"origin"`
	Reason  Reason    `json:"reason"`
	Time    time.Time `json:"time"`
	Count   *int64    `json:"count,omitempty"`
	FirstID *int64    `json:"first_id,omitempty"`
	LastID  *int64    `json:"last_id,omitempty"`
}
