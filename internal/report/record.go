package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"slowlog-shipper/internal/command"
	"slowlog-shipper/internal/record"
	"slowlog-shipper/poller"
)

type kind int

const (
	slowCommand kind = iota
	gap
	// largeCommand is from one of Valkey's large logs, and has no duration.
	largeCommand
	logLine
)

// event is what a report needs of a record, in either format.
type event struct {
	kind             kind
	id               string
	timestamp        string
	time             time.Time
	instance, server string

	micros               int64
	command, fingerprint string
	text                 string
	keys                 []string
	// unredactedKeys are for matching only, and are never shown.
	unredactedKeys []string
	// keysCut says that the server logged only a part of the keys.
	keysCut  bool
	client   string
	inScript bool

	// missed is nil for a gap of unknown size.
	missed *int64
}

const (
	// maxEnvelopes allows for ENVELOPE inside a search hit's _source.
	maxEnvelopes = 2
	// maxMicros is about 12 days, which keeps sums from overflowing.
	maxMicros = 1 << 40
)

var errNoRecord = errors.New("it is JSON, but no slow-log record")

// parseRecord reads a record, or a line of the daemon's JSON log.
func parseRecord(text []byte) (event, error) {
	e, err := parseNested(text, "", maxEnvelopes)
	if err == nil && e.timestamp != "" {
		e.time, err = parseTime(e.timestamp)
	}
	switch {
	case err != nil:
	case e.micros < 0 || e.micros > maxMicros:
		err = errors.New("its duration is out of range")
	case e.missed != nil && (*e.missed < 0 || *e.missed > maxMicros):
		err = errors.New("its count is out of range")
	}
	return e, err
}

// parseTime also takes the forms in which Fluentd and databases write a time again.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("its @timestamp is no time with a zone, such as 2026-03-01T12:00:00Z")
}

func parseNested(text []byte, timestamp string, envelopes int) (event, error) {
	ecs := ecsRecord{Timestamp: timestamp}
	ecsErr := json.Unmarshal(text, &ecs)
	if ecs.Redis.Slowlog != nil || ecs.Redis.Gap != nil {
		if ecsErr != nil {
			return event{}, ecsErr
		}
		return ecs.event()
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return event{}, err
	}
	switch {
	case fields["command"] != nil && fields["exec_time"] != nil, fields["large_log"] != nil, fields["gap_reason"] != nil:
		flat := gitLabRecord{Timestamp: ecs.Timestamp}
		if err := json.Unmarshal(text, &flat); err != nil {
			return event{}, err
		}
		return flat.event()
	case fields["level"] != nil && fields["msg"] != nil:
		return event{kind: logLine}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if inner := fields[name]; envelopes > 0 && inner[0] == '{' {
			if e, err := parseNested(inner, ecs.Timestamp, envelopes-1); !errors.Is(err, errNoRecord) {
				return e, err
			}
		}
	}
	return event{}, errNoRecord
}

type ecsRecord struct {
	Timestamp string `json:"@timestamp"`
	Message   string
	Event     struct{ ID string }
	Client    struct{ Address, IP string }
	Server    struct {
		Address string
		Port    json.Number
	}
	Redis struct {
		Instance string
		Gap      *struct {
			Log   poller.Log
			Count *int64
		}
		Slowlog *ecsSlowlog
	}
}

type ecsSlowlog struct {
	Duration         struct{ US *int64 }
	Bytes, Slot      *int64
	Cmd, Fingerprint string
	Keys, Args       []string
	ArgCount         int    `json:"arg_count"`
	ClientName       string `json:"client_name"`
	InScript         bool   `json:"in_script"`
	Truncated        bool
}

func (r *ecsRecord) event() (event, error) {
	e := event{id: r.Event.ID, timestamp: r.Timestamp, instance: r.Redis.Instance, server: r.Server.Address + ":" + string(r.Server.Port)}
	entry := r.Redis.Slowlog
	switch {
	case entry == nil:
		e.kind, e.missed = gapKind(r.Redis.Gap.Log), r.Redis.Gap.Count
	case entry.Bytes != nil:
		e.kind = largeCommand
	case entry.Duration.US == nil || entry.Fingerprint == "":
		return e, errors.New("it lacks redis.slowlog.duration.us or redis.slowlog.fingerprint")
	default:
		e.micros, e.command, e.fingerprint = *entry.Duration.US, entry.Cmd, entry.Fingerprint
		e.text, e.keys, e.keysCut, e.inScript = r.Message, entry.Keys, entry.keysCut(), entry.InScript
		// The port is left out, because a pool's connections are one client.
		e.client = cmp.Or(r.Client.IP, strings.TrimSuffix(r.Client.Address, ":0"))
		if entry.ClientName != "" {
			e.client = strings.TrimSuffix(entry.ClientName+"@"+e.client, "@")
		}
	}
	return e, nil
}

// keysCut relies on a record having a slot only where all of its keys are whole.
func (s *ecsSlowlog) keysCut() bool {
	if !s.Truncated || s.Slot != nil || len(s.Keys) == 0 {
		return false
	}
	shown := len(strings.Fields(s.Cmd)) + len(s.Keys) + len(s.Args)
	return shown < s.ArgCount || slices.ContainsFunc(s.Keys, command.LooksCut)
}

func gapKind(log poller.Log) kind {
	if log == poller.LargeReply || log == poller.LargeRequest {
		return largeCommand
	}
	return gap
}

type gitLabRecord struct {
	Timestamp   string     `json:"@timestamp"`
	EventID     string     `json:"event_id"`
	Type        string     `json:"type"`
	Hostname    string     `json:"hostname"`
	ExecTime    int64      `json:"exec_time"`
	Command     []string   `json:"command"`
	Fingerprint string     `json:"fingerprint"`
	LargeLog    string     `json:"large_log"`
	GapLog      poller.Log `json:"gap_log"`
	GapReason   string     `json:"gap_reason"`
	GapCount    *int64     `json:"gap_count"`
}

func (r *gitLabRecord) event() (event, error) {
	e := event{id: r.EventID, timestamp: r.Timestamp, instance: r.Type, server: r.Hostname}
	switch {
	case r.GapReason != "":
		e.kind, e.missed = gapKind(r.GapLog), r.GapCount
	case r.LargeLog != "":
		e.kind = largeCommand
	case r.Fingerprint == "":
		// fluent-plugin-redis-slowlog wrote it, and redacted nothing.
		entries := []poller.Entry{{Cost: r.ExecTime, Args: r.Command}}
		ours, err := parseRecord(record.Format{}.Entries(record.Origin{}, command.NewRedactor(command.Values, nil), entries, time.Time{})[0].Body)
		ours.id, ours.timestamp, ours.instance, ours.server = e.id, e.timestamp, e.instance, e.server
		return ours, err
	default:
		e.micros, e.fingerprint, e.text = r.ExecTime, r.Fingerprint, strings.Join(r.Command, " ")
		if e.command = command.Name(r.Command); !strings.HasPrefix(e.fingerprint, e.command) {
			e.command, _, _ = strings.Cut(e.fingerprint, " ")
		}
	}
	return e, nil
}
