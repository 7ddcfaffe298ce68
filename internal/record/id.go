package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"slowlog-shipper/poller"
)

// identity is what an event ID hashes. It must stay the same in every release,
// or an upgrade would index again what the slow logs still hold.
type identity []byte

func (id identity) text(s string) identity { return append(id.number(int64(len(s))), s...) }

func (id identity) number(n int64) identity { return binary.BigEndian.AppendUint64(id, uint64(n)) }

func (id identity) certain(n *int64) identity {
	if n == nil {
		return append(id, 0)
	}
	return append(id, 1).number(*n)
}

func (id identity) hash() string {
	sum := sha256.Sum256(id)
	var text [32]byte
	hex.Encode(text[:], sum[:16])
	return string(text[:])
}

// entryIDs derives the IDs of one origin's entries. They hash nothing that depends on the
// shipper, so that any two agree, and no argument, so that none can be guessed from them.
type entryIDs struct{ prefix identity }

func newEntryIDs(origin Origin) entryIDs {
	return entryIDs{make(identity, 0, 128).text(cmp.Or(origin.RunID, origin.Address)).text(string(origin.Log))}
}

func (ids entryIDs) of(entry poller.Entry) string {
	return ids.prefix.number(entry.ID).number(entry.Time.Unix()).number(entry.Cost).hash()
}

// gapID is the same for a gap that is found twice, and differs between distinct gaps.
func gapID(gap Gap) string {
	id := identity{}.text("gap").text(gap.Origin.Instance).text(cmp.Or(gap.Origin.RunID, gap.Origin.Address)).
		text(string(gap.Origin.Log)).text(string(gap.Reason)).
		certain(gap.FirstID).certain(gap.LastID).certain(gap.Count)
	if gap.FirstID == nil && gap.LastID == nil {
		id = id.number(gap.Time.UnixNano())
	}
	return id.hash()
}
