package record

import (
	"strconv"
	"time"
)

// GitLabFields are the names that a label may not take in the gitlab format, where labels stand
// beside the record's own fields. Compare them with LabelField's result.
var GitLabFields = []string{
	"@timestamp", "tag", "id", "time", "timestamp", "exec_time", "exec_time_s", "command", "hostname", "type",
	"event_id", "fingerprint", "key_pattern", "large_log", "large_bytes",
	"message", "gap_log", "gap_reason", "gap_count", "gap_first_id", "gap_last_id",
	// What Fluentd routes by, and what Elasticsearch keeps for itself.
	"index", "_id", "_index", "_type", "_source", "_routing", "_version", "_seq_no", "_primary_term",
	"_field_names", "_ignored", "_doc_count", "_tier", "_nested_path", "_data_stream_timestamp",
}

// gitLabLayout is the flat record of fluent-plugin-redis-slowlog, as GitLab's indices hold it.
type gitLabLayout struct {
	origin Origin
	// place is the same in every record.
	place object
}

func newGitLabLayout(origin Origin) *gitLabLayout {
	host, _ := origin.hostAndPort()
	place := object{}.text("hostname", host).text("type", origin.Instance).labels(origin.Labels, GitLabFields)
	return &gitLabLayout{origin, place}
}

func (l *gitLabLayout) entry(o object, e *analyzed) object {
	o = o.number("id", e.ID).text("time", e.timestamp).text("timestamp", e.timestamp)
	if l.origin.isLargeLog() {
		o = o.text("large_log", string(l.origin.Log)).number("large_bytes", e.Cost)
	} else {
		// Always with a fraction, or a dynamic mapping could settle on whole seconds.
		o = o.number("exec_time", e.Cost).name("exec_time_s")
		o = append(strconv.AppendFloat(o, float64(e.Cost)/1e6, 'f', 6, 64), ',')
	}
	o = o.texts("command", e.command.Words).text("event_id", e.eventID).
		text("fingerprint", e.command.Fingerprint).text("key_pattern", e.command.KeyPattern)
	return append(o, l.place...)
}

func (l *gitLabLayout) gap(o object, id string, gap Gap) object {
	timestamp := gap.Time.UTC().Format(time.RFC3339)
	o = o.text("time", timestamp).text("timestamp", timestamp).text("event_id", id).text("message", gap.message()).
		text("gap_log", string(l.origin.Log)).text("gap_reason", string(gap.Reason)).
		certain("gap_count", gap.Count).certain("gap_first_id", gap.FirstID).certain("gap_last_id", gap.LastID)
	return append(o, l.place...)
}
