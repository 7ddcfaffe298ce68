package queue

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"slowlog-shipper/internal/record"
	"slowlog-shipper/sink"
)

// The file's layout. A change to it needs a new formatVersion and a migration.
//
//	meta                          format → "1"; the bucket's sequence numbers batches and gaps
//	cursors                       the caller's key → the caller's value
//	lane \0 instance \0 index     'g' sequence kinds → a record.Gap in JSON
//	                              'l' → the bytes and records in the lane's batches
//	                              'r' sequence → a batch
//
// Each value outside meta is sealed: a CRC-32C of bucket, key and the rest of the value,
// the time at which it was queued, and then the payload. Integers are big-endian.
const (
	formatVersion = 1
	lanePrefix    = "lane\x00"
	gapPrefix     = 'g'
	batchPrefix   = 'r'
	sealBytes     = 4 + 8
)

var (
	metaBucket    = []byte("meta")
	cursorsBucket = []byte("cursors")
	formatKey     = []byte("format")
	loadKey       = []byte("l")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the state file is damaged")
)

func damaged(what any) error { return fmt.Errorf("%w: %v", errDamaged, what) }

func (l Lane) bucketName() []byte { return []byte(lanePrefix + l.Instance + "\x00" + l.Index) }

func laneOf(bucketName []byte) (Lane, bool) {
	name, isLane := strings.CutPrefix(string(bucketName), lanePrefix)
	instance, index, hasIndex := strings.Cut(name, "\x00")
	return Lane{instance, index}, isLane && hasIndex
}

func sequenceKey(prefix byte, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, sequence)
}

func sequenceOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

func checksum(bucket, key, rest []byte) uint32 {
	return crc32.Update(crc32.Update(crc32.Checksum(bucket, castagnoli), castagnoli, key), castagnoli, rest)
}

func seal(bucket, key []byte, queuedAt time.Time, payload []byte) []byte {
	value := make([]byte, 4, sealBytes+len(payload))
	value = append(binary.BigEndian.AppendUint64(value, uint64(queuedAt.UnixMilli())), payload...)
	binary.BigEndian.PutUint32(value, checksum(bucket, key, value[4:]))
	return value
}

// unseal gives a payload that lies in value, and so ends with the transaction.
func unseal(bucket, key, value []byte) (queuedAt time.Time, payload []byte, err error) {
	if len(value) < sealBytes || binary.BigEndian.Uint32(value) != checksum(bucket, key, value[4:]) {
		return time.Time{}, nil, damaged("a checksum does not match")
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(value[4:]))), value[sealBytes:], nil
}

// A batch's payload is the length of its Span in 4 bytes, the Span in JSON, and one S2 block.
// For each record the block holds its entry's ID and its Unix time in milliseconds as varints,
// and then its ID and its body, each after its length as a uvarint.

// Span describes records of one origin without their content.
type Span struct {
	Origin  record.Origin `json:"origin"`
	Time    time.Time     `json:"time"`
	Count   int64         `json:"count"`
	FirstID int64         `json:"first_id"`
	LastID  int64         `json:"last_id"`
}

func (s Span) gap(reason record.Reason) record.Gap {
	return record.Gap{Origin: s.Origin, Reason: reason, Time: s.Time, Count: &s.Count, FirstID: &s.FirstID, LastID: &s.LastID}
}

func spanOf(origin record.Origin, entryIDs []int64, records []sink.Record) Span {
	span := Span{Origin: origin, Time: records[0].Time, Count: int64(len(records)), FirstID: entryIDs[0], LastID: entryIDs[0]}
	for _, id := range entryIDs {
		span.FirstID, span.LastID = min(span.FirstID, id), max(span.LastID, id)
	}
	return span
}

func encodeBatch(origin record.Origin, entryIDs []int64, records []sink.Record) []byte {
	scratch := scratchPool.Get().(*batchScratch)
	defer scratchPool.Put(scratch)
	block := scratch.block[:0]
	for i, r := range records {
		block = binary.AppendVarint(block, entryIDs[i])
		block = binary.AppendVarint(block, r.Time.UnixMilli())
		block = append(binary.AppendUvarint(block, uint64(len(r.ID))), r.ID...)
		block = append(binary.AppendUvarint(block, uint64(len(r.Body))), r.Body...)
	}
	scratch.block, scratch.compressed = block, s2.Encode(scratch.compressed[:cap(scratch.compressed)], block)

	span, _ := json.Marshal(spanOf(origin, entryIDs, records)) // Nothing in a Span can fail to marshal.
	payload := make([]byte, 0, 4+len(span)+len(scratch.compressed))
	payload = append(binary.BigEndian.AppendUint32(payload, uint32(len(span))), span...)
	return append(payload, scratch.compressed...)
}

type batchScratch struct{ block, compressed []byte }

var scratchPool = sync.Pool{New: func() any { return new(batchScratch) }}

// splitBatch and the decoders below trust a payload whose checksum has matched.
func splitBatch(payload []byte) (span, compressed []byte) {
	end := 4 + binary.BigEndian.Uint32(payload)
	return payload[4:end], payload[end:]
}

func decodeSpan(payload []byte) (Span, error) {
	var span Span
	text, _ := splitBatch(payload)
	if err := json.Unmarshal(text, &span); err != nil {
		return span, damaged(err)
	}
	return span, nil
}

// decodeRecords calls each for every record, whose body is a copy of the file's.
func decodeRecords(payload []byte, each func(entryID int64, r sink.Record)) error {
	_, compressed := splitBatch(payload)
	block, err := s2.Decode(nil, compressed)
	if err != nil {
		return damaged(err)
	}
	number := func() int64 {
		n, size := binary.Varint(block)
		block = block[size:]
		return n
	}
	text := func() []byte {
		length, size := binary.Uvarint(block)
		end := size + int(length)
		text := block[size:end:end]
		block = block[end:]
		return text
	}
	for len(block) > 0 {
		entryID := number()
		each(entryID, sink.Record{Time: time.UnixMilli(number()).UTC(), ID: string(text()), Body: text()})
	}
	return nil
}
