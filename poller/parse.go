package poller

import (
	"slices"
	"strings"
	"time"
)

const (
	maxClientBytes = 256
	// lastSecond ends the year 9999; later times have no ISO 8601 form.
	lastSecond = 253402300799
	// Larger numbers are no real IDs or costs, and would overflow sums and conversions.
	maxNumber = 1 << 53
	noID      = -1
)

// parseEntries reads a log's reply, newest first. An entry that cannot be read has only
// its ID, which comes from its neighbours if need be.
func parseEntries(reply any) ([]Entry, error) {
	items, ok := reply.([]any)
	if !ok {
		return nil, errMalformed
	}
	entries := make([]Entry, len(items))
	for i, item := range items {
		entries[i] = parseEntry(item)
	}
	known := slices.IndexFunc(entries, func(e Entry) bool { return e.ID != noID })
	if known < 0 && len(entries) > 0 {
		return nil, errMalformed
	}
	for i := range entries {
		if entries[i].ID == noID {
			entries[i].ID = max(0, entries[known].ID+int64(known-i))
		} else {
			known = i
		}
	}
	return entries, nil
}

func (e *Entry) readable() bool { return !e.Time.IsZero() }

// parseEntry reads [id, time, cost, args, address, name, ...]. Old servers stop after args,
// Redis Enterprise may put a note before them, and newer servers add fields at the end.
func parseEntry(item any) Entry {
	fields, _ := item.([]any)
	id, ok := number(fields, 0, maxNumber)
	if !ok {
		return Entry{ID: noID}
	}
	unreadable := Entry{ID: id}
	seconds, hasTime := number(fields, 1, lastSecond)
	cost, hasCost := number(fields, 2, maxNumber)
	if !hasTime || !hasCost || len(fields) < 4 {
		return unreadable
	}
	rest := fields[3:]
	if _, isNote := rest[0].(string); isNote && len(rest) > 1 {
		rest = rest[1:]
	}
	args, ok := rest[0].([]any)
	if !ok {
		return unreadable
	}
	entry := Entry{ID: id, Time: time.Unix(seconds, 0).UTC(), Cost: cost, Args: make([]string, len(args))}
	for i, arg := range args {
		if entry.Args[i], ok = arg.(string); !ok {
			return unreadable
		}
	}
	if len(rest) >= 3 {
		entry.ClientAddress, entry.HasClient = clientText(rest[1])
		entry.ClientName, _ = clientText(rest[2])
	}
	if count, ok := number(rest, 3, 1<<31-1); ok {
		entry.ArgCount = int(count)
	}
	return entry
}

func number(fields []any, position int, limit int64) (int64, bool) {
	if position >= len(fields) {
		return 0, false
	}
	n, ok := fields[position].(int64)
	return n, ok && n >= 0 && n <= limit
}

func clientText(field any) (string, bool) {
	text, ok := field.(string)
	return text[:min(len(text), maxClientBytes)], ok
}

// infoField is one value in an INFO reply, cut to a sane length, or empty.
func infoField(info, name string) string {
	_, rest, found := strings.Cut(info, "\n"+name+":")
	if !found {
		if rest, found = strings.CutPrefix(info, name+":"); !found {
			return ""
		}
	}
	value, _, _ := strings.Cut(rest, "\n")
	value = strings.TrimSpace(value)
	// A copy, so that a cursor does not keep the whole reply alive.
	return strings.Clone(value[:min(len(value), 64)])
}
