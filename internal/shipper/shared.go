package shipper

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"slowlog-shipper/internal/wait"
)

const (
	// handoverWait is how long a holder that lets go waits for the sink, so that its successor repeats less.
	handoverWait = 3 * time.Second
	// inheritFor is how long after a handover a newly found server is taken to have been the predecessor's.
	inheritFor = 30 * time.Second
	// maxCheckpointBytes fits a ConfigMap.
	maxCheckpointBytes = 900 << 10
)

// Shared is the instances that only one daemon of many polls at a time. Each hands the next
// a checkpoint: the positions up to which the sink has acknowledged everything.
type Shared struct {
	shipper   *Shipper
	instances []Instance

	mu sync.Mutex
	// pending waits for the sink to catch up with it, and then becomes acknowledged.
	pending, acknowledged map[string]*snapshot
	encoded               []byte
}

// snapshot is an instance's positions at one moment. A checkpoint is the gzipped JSON of one
// for each instance, and passes between releases during a rollout.
type snapshot struct {
	At        time.Time  `json:"at"`
	Positions []position `json:"positions"`
	// clock is the book's and mark the queue's.
	clock, mark uint64
}

// Share does not start polling.
func (s *Shipper) Share(instances []Instance) *Shared {
	s.metrics.HoldsLease(false)
	return &Shared{shipper: s, instances: instances}
}

// Poll resumes from checkpoint, which may be nil, and polls until ctx ends.
// Succeeding says that another daemon polled before this one.
func (s *Shared) Poll(ctx context.Context, checkpoint []byte, succeeding bool) {
	snapshots, err := decodeCheckpoint(checkpoint)
	if err != nil {
		s.shipper.log.Warn("cannot read the checkpoint, so each log is shipped again from its oldest entry", "error", err)
	}
	s.mu.Lock()
	s.pending, s.acknowledged, s.encoded = map[string]*snapshot{}, map[string]*snapshot{}, nil
	for _, instance := range s.instances {
		if inherited := snapshots[instance.Name]; inherited != nil {
			s.acknowledged[instance.Name] = inherited
		}
		s.shipper.books[instance.Name].resume(snapshots[instance.Name], succeeding)
	}
	s.mu.Unlock()

	s.shipper.metrics.HoldsLease(true)
	defer s.shipper.metrics.HoldsLease(false)
	var group sync.WaitGroup
	group.Go(func() {
		for wait.For(ctx, time.Second) {
			s.advance()
		}
	})
	s.shipper.Poll(ctx, s.instances)
	group.Wait()

	await(handoverWait, s.advance)
}

// advance reports whether everything that has been read is acknowledged.
func (s *Shared) advance() (current bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.acknowledged == nil {
		return true
	}
	current = true
	for _, instance := range s.instances {
		name, book := instance.Name, s.shipper.books[instance.Name]
		for {
			if pending := s.pending[name]; pending != nil {
				if !s.shipper.queue.DrainedTo(name, pending.mark) {
					current = false
					break
				}
				s.acknowledged[name], s.pending[name], s.encoded = pending, nil, nil
			}
			if acknowledged := s.acknowledged[name]; acknowledged != nil && acknowledged.clock == book.now() {
				break
			}
			// A position moves only after its commit, so a mark taken afterwards covers it.
			s.pending[name] = book.snapshot()
			s.pending[name].mark = s.shipper.queue.Mark()
		}
	}
	return current
}

// Checkpoint is nil until there is one, and the same bytes for as long as nothing moves.
func (s *Shared) Checkpoint() []byte {
	s.advance()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.encoded == nil && len(s.acknowledged) > 0 {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		_ = json.NewEncoder(writer).Encode(s.acknowledged) // Neither can fail on a buffer.
		_ = writer.Close()
		s.encoded = compressed.Bytes()
		if len(s.encoded) > maxCheckpointBytes {
			s.shipper.log.Warn("too many servers for a checkpoint, so a handover will repeat entries; split the shared instances over two Leases")
		}
	}
	if len(s.encoded) > maxCheckpointBytes {
		return nil
	}
	return s.encoded
}

func decodeCheckpoint(checkpoint []byte) (map[string]*snapshot, error) {
	if len(checkpoint) == 0 {
		return nil, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(checkpoint))
	if err != nil {
		return nil, err
	}
	var snapshots map[string]*snapshot
	if err := json.NewDecoder(io.LimitReader(reader, 32<<20)).Decode(&snapshots); err != nil {
		return nil, err
	}
	return snapshots, nil
}

func (b *book) snapshot() *snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &snapshot{At: time.Now(), Positions: slices.Collect(maps.Values(b.positions)), clock: b.clock}
}

// resume takes over a predecessor's positions. One of our own stays only where it is further on,
// as after a restart of this daemon: what lies between is then in our queue.
func (b *book) resume(inherited *snapshot, succeeding bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clock++
	if succeeding {
		b.inheritUntil = time.Now().Add(inheritFor)
	}
	own := b.positions
	b.positions = map[string]position{}
	if inherited == nil {
		inherited = &snapshot{}
	}
	for _, p := range inherited.Positions {
		p.Cursor.Inherited = true
		b.positions[p.key()] = p
	}
	for key, p := range own {
		theirs, shared := b.positions[key]
		switch {
		case shared && p.Cursor.RunID != "" && !p.Cursor.Unordered:
			if p.Cursor.Next < theirs.Cursor.Next {
				continue
			}
		case shared && p.Cursor.ReadAt.Before(theirs.Cursor.ReadAt):
			continue
		case !shared && p.Cursor.ReadAt.Before(inherited.At):
			// The predecessor has seen this run end. With no address, it is swept away in time.
			p.Addresses = nil
		}
		p.Cursor.Inherited = p.Cursor.Inherited || succeeding
		b.positions[key] = p
	}
}
