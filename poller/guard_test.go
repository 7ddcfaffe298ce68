package poller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"slowlog-shipper/dedupe"
)

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func list(values ...string) string {
	return fmt.Sprintf("*%d\r\n%s", len(values), strings.Join(values, ""))
}

func logOf(args ...string) string {
	return list(list(":1\r\n", ":1700000000\r\n", ":5\r\n", list(args...), bulk("10.0.0.1:1"), bulk("")))
}

func repeat(value string, count int) []string { return slices.Repeat([]string{value}, count) }

func throughGuard(wire string) (string, error) {
	passed, err := io.ReadAll(&guard{Conn: replayed{Reader: strings.NewReader(wire)}, nextIsRaw: func() bool { return false }})
	return string(passed), err
}

func TestTheGuardTruncatesAsRedisDoes(t *testing.T) {
	x := func(count int) string { return strings.Repeat("x", count) }
	for name, c := range map[string]struct{ wire, want string }{
		"an ordinary reply": {logOf(bulk("GET"), bulk("k")) + "+OK\r\n$-1\r\n*-1\r\n", logOf(bulk("GET"), bulk("k")) + "+OK\r\n$-1\r\n*-1\r\n"},
		"a long argument":   {logOf(bulk(x(5 << 20))), logOf(bulk(x(1024) + "... (5241856 more bytes)"))},
		"one cut before":    {logOf(bulk(x(2000) + "... (3000 more bytes)")), logOf(bulk(x(1024) + "... (3976 more bytes)"))},
		"many arguments":    {logOf(repeat(bulk("a"), 1000)...), logOf(append(repeat(bulk("a"), 63), bulk("... (937 more arguments)"))...)},
		"ones cut before": {
			logOf(append(repeat(bulk("a"), 99), bulk("... (901 more arguments)"))...),
			logOf(append(repeat(bulk("a"), 63), bulk("... (937 more arguments)"))...),
		},
	} {
		if got, err := throughGuard(c.wire); got != c.want || err != nil {
			t.Errorf("%s: %v, and it ends %q", name, err, got[max(0, len(got)-80):])
		}
	}
}

func TestTheGuardPassesNothingOfABadReply(t *testing.T) {
	for wire, want := range map[string]error{
		"$9999999999\r\n": errReplyTooLarge,
		"*2000000000\r\n": errReplyTooLarge,
		"*600000\r\n" + strings.Repeat(":1\r\n", 600000): errReplyTooLarge,
		strings.Repeat("*1\r\n", 100):                    errMalformed,
		"%999999999\r\n":                                 errMalformed,
		"$-2\r\n":                                        errMalformed,
		"$1\r\nabc\r\n":                                  errMalformed,
		"HTTP/1.1 400 Bad Request\r\n":                   errMalformed,
		"+" + strings.Repeat("x", 1<<20):                 errMalformed,
	} {
		if got, err := throughGuard(wire); got != "" || !errors.Is(err, want) {
			t.Errorf("%.30q: passed %d bytes with %v, want %v", wire, len(got), err, want)
		}
	}
}

// replayed is a server that gets through the handshake, and then says whatever is on the wire.
type replayed struct {
	net.Conn
	io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (replayed) Write(p []byte) (int, error)  { return len(p), nil }

type connFunc func(commands [][]any) ([]any, error)

func (f connFunc) Pipeline(_ context.Context, commands ...[]any) ([]any, error) { return f(commands) }
func (connFunc) Close() error                                                   { return nil }

func FuzzReply(f *testing.F) {
	info := bulk("run_id:abc\r\nuptime_in_seconds:5\r\n") + bulk("role:master\r\n")
	f.Add(logOf(bulk("GET"), bulk("k")) + info)
	f.Add(logOf(repeat(bulk("... (3 more arguments)"), 70)...) + info)
	f.Add(list(list(":553\r\n", ":1\r\n", ":26\r\n", bulk("Complexity info: N:16"), list(bulk("zadd"))), "$-1\r\n") + "-NOPERM\r\n-NOPERM\r\n")
	f.Fuzz(func(t *testing.T, wire string) {
		client := NewClient(Options{Address: "replayed"})
		options := client.libraryOptions()
		options.Dialer = func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return &guard{Conn: replayed{conn, strings.NewReader("-ERR\r\n-ERR\r\n" + wire)}, nextIsRaw: client.nextIsRaw}, nil
		}
		conn := connFunc(func(commands [][]any) ([]any, error) {
			client.redis = redis.NewClient(options)
			defer client.disconnect()
			return client.exchange(t.Context(), commands)
		})
		reading, err := New(conn, Slow, 100).Read(t.Context(), func(string) dedupe.Cursor { return dedupe.Cursor{} })
		if err != nil {
			return
		}
		for _, entry := range reading.Entries {
			tooLong := slices.ContainsFunc(entry.Args, func(arg string) bool { return len(arg) > 4096 })
			if entry.ID < 0 || entry.Cost < 0 || entry.Time.Year() > 9999 || len(entry.Args) > maxArgs || tooLong || len(entry.ClientName) > maxClientBytes {
				t.Errorf("out of bounds: %+v", entry)
			}
		}
	})
}
