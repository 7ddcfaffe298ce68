package fluentd

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// The first bytes of MessagePack's containers and short strings. A fixed one holds its length in the low bits.
const (
	fixedMap, map32         = 0x80, 0xdf
	fixedArray, array32     = 0x90, 0xdd
	maxFixedLength          = 15
	fixedText, maxFixedText = 0xa0, 31
)

// maxDepth is far more than a record needs, and bounds the recursion.
const maxDepth = 32

var errNoObject = errors.New("the record is not one JSON object in UTF-8")

// appendRecord appends the JSON object body as MessagePack, with its field "index" set.
// It makes one pass, since decoding into maps would cost more than all else that a record needs.
func appendRecord(out, body []byte, index string) ([]byte, error) {
	t := transcoder{in: body, out: out, escapes: bytes.IndexByte(body, '\\') >= 0}
	start := t.open()
	if !utf8.Valid(body) || !t.take('{') {
		return nil, errNoObject
	}
	count, ok := t.members(0)
	if t.peek(); !ok || t.at < len(body) {
		return nil, errNoObject
	}
	t.out = msgp.AppendString(append(t.out, indexKey...), index)
	t.close(start, count+1, fixedMap, map32)
	return t.out, nil
}

var indexKey = msgp.AppendString(nil, "index")

// transcoder moves values from in[at:] to out. Its methods report whether the input was well formed.
type transcoder struct {
	in, out []byte
	at      int
	// escapes says that in has a backslash, without which a string ends at the next quote.
	escapes bool
}

func (t *transcoder) value(depth int) bool {
	if depth > maxDepth {
		return false
	}
	switch t.peek() {
	case '"':
		return t.text()
	case '{':
		t.at++
		start := t.open()
		count, ok := t.members(depth)
		t.close(start, count, fixedMap, map32)
		return ok
	case '[':
		t.at++
		start := t.open()
		count, ok := t.elements(depth)
		t.close(start, count, fixedArray, array32)
		return ok
	}
	return t.scalar()
}

// members moves the rest of an object. At the top it leaves out a field that index will replace.
func (t *transcoder) members(depth int) (count int, ok bool) {
	if t.take('}') {
		return 0, true
	}
	for {
		start := len(t.out)
		if !t.text() || !t.take(':') || !t.value(depth+1) {
			return 0, false
		}
		if depth == 0 && bytes.HasPrefix(t.out[start:], indexKey) {
			t.out = t.out[:start]
		} else {
			count++
		}
		if !t.take(',') {
			return count, t.take('}')
		}
	}
}

// elements moves the rest of an array.
func (t *transcoder) elements(depth int) (count int, ok bool) {
	if t.take(']') {
		return 0, true
	}
	for t.value(depth + 1) {
		if count++; !t.take(',') {
			return count, t.take(']')
		}
	}
	return 0, false
}

// open leaves room for the header of a container whose length is not known yet.
func (t *transcoder) open() (start int) {
	t.out = append(t.out, 0)
	return len(t.out) - 1
}

// close writes that header, and makes more room where the length needs it.
func (t *transcoder) close(start, count int, fixed, long byte) {
	if count <= maxFixedLength {
		t.out[start] = fixed | byte(count)
		return
	}
	t.out[start] = long
	t.out = slices.Insert(t.out, start+1, 0, 0, 0, 0)
	binary.BigEndian.PutUint32(t.out[start+1:], uint32(count))
}

func (t *transcoder) text() bool {
	if !t.take('"') {
		return false
	}
	rest := t.in[t.at:]
	end := bytes.IndexByte(rest, '"')
	if end < 0 {
		return false
	}
	if t.escapes && bytes.IndexByte(rest[:end], '\\') >= 0 {
		return t.escapedText()
	}
	t.at += end + 1
	if end <= maxFixedText {
		t.out = append(append(t.out, fixedText|byte(end)), rest[:end]...)
	} else {
		t.out = msgp.AppendStringFromBytes(t.out, rest[:end])
	}
	return true
}

// escapedText moves the rest of a string that has escapes.
func (t *transcoder) escapedText() bool {
	for start := t.at - 1; t.at < len(t.in); t.at++ {
		switch t.in[t.at] {
		case '\\':
			t.at++
		case '"':
			t.at++
			var text string
			err := json.Unmarshal(t.in[start:t.at], &text)
			t.out = msgp.AppendString(t.out, text)
			return err == nil
		}
	}
	return false
}

// scalar moves a number, true, false or null.
func (t *transcoder) scalar() bool {
	end := slices.IndexFunc(t.in[t.at:], func(c byte) bool { return c == ',' || c == '}' || c == ']' || c <= ' ' })
	if end < 0 {
		return false
	}
	word := string(t.in[t.at : t.at+end])
	t.at += end
	switch word {
	case "true", "false":
		t.out = msgp.AppendBool(t.out, word == "true")
	case "null":
		t.out = msgp.AppendNil(t.out)
	default:
		return t.number(word)
	}
	return true
}

func (t *transcoder) number(word string) bool {
	if unsigned, err := strconv.ParseUint(word, 10, 64); err == nil {
		t.out = msgp.AppendUint64(t.out, unsigned)
	} else if signed, err := strconv.ParseInt(word, 10, 64); err == nil {
		t.out = msgp.AppendInt64(t.out, signed)
	} else if float, err := strconv.ParseFloat(word, 64); err == nil && !math.IsNaN(float) && !math.IsInf(float, 0) {
		t.out = msgp.AppendFloat64(t.out, float)
	} else {
		return false
	}
	return true
}

// take consumes c if it comes next.
func (t *transcoder) take(c byte) bool {
	if t.peek() != c {
		return false
	}
	t.at++
	return true
}

// peek skips space, and gives the next byte or 0.
func (t *transcoder) peek() byte {
	for ; t.at < len(t.in); t.at++ {
		if c := t.in[t.at]; c > ' ' {
			return c
		}
	}
	return 0
}
