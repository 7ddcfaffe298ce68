package fluentd

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"sync"

	"github.com/fluent/fluent-logger-golang/fluent"
	"github.com/tinylib/msgp/msgp"

	"slowlog-shipper/sink"
)

// chunkBytes is the size past which a chunk takes no further record. It is well below the usual
// chunk_size_limit, over which Fluentd drops a chunk without a word to its sender.
const chunkBytes = 256 << 10

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// chunk is one message in Forward mode: [tag, [[time, record], ...], {"chunk": id}].
// It is encoded in place, because fluent.Forward drops the fraction of an event's time.
type chunk struct {
	id      string
	encoded []byte
	events  uint32
	// countAt is where the number of events goes in encoded.
	countAt int
}

func (c *chunk) begin(tag string) {
	c.encoded = msgp.AppendString(msgp.AppendArrayHeader(c.encoded[:0], 3), tag)
	c.encoded = append(c.encoded, array32, 0, 0, 0, 0)
	c.countAt, c.events = len(c.encoded)-4, 0
}

func (c *chunk) full() bool { return c.events > 0 && len(c.encoded) >= chunkBytes }

// add appends one event, or leaves the chunk as it was.
func (c *chunk) add(index string, record sink.Record) error {
	when := fluent.EventTime(record.Time)
	encoded, err := msgp.AppendExtension(msgp.AppendArrayHeader(c.encoded, 2), &when)
	if err != nil {
		return err
	}
	if encoded, err = appendRecord(encoded, record.Body, index); err != nil {
		return err
	}
	c.encoded = encoded
	c.events++
	return nil
}

func (c *chunk) end() {
	binary.BigEndian.PutUint32(c.encoded[c.countAt:], c.events)
	var id [16]byte
	_, _ = rand.Read(id[:])
	c.id = base64.StdEncoding.EncodeToString(id[:])
	c.encoded = msgp.AppendMapStrStr(c.encoded, map[string]string{"chunk": c.id})
}
