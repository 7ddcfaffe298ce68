//go:build servers

package e2e

import (
	"strings"
	"testing"

	"slowlog-shipper/internal/testserver"
)

func TestBadSettingsAreAllReportedBeforeAnythingConnects(t *testing.T) {
	t.Parallel()
	server := testserver.StartScripted(t, func(string) any { return nil })
	bad := settings{
		"QUEUE_SIZE": "10", "REDIS_GOOD_INTERVAL": "soon", "REDIS_BAD_URL": "redis://:s3cret#@" + server.Address,
		"REDIS_BAD_INDEX": "Slow Log", "REDIS_BAD_PASSWORD_FILE": "s3cret", "REDIS_LOST_URL": "",
	}
	given := with(bad, settings{"INSTANCES": "good,bad,lost", "REDIS_GOOD_URL": server.Address, "REDIS_LOST_ULR": server.Address})
	d := startDaemon(t, given)
	if status := d.Wait(t).ExitCode(); status != 2 {
		t.Errorf("exit status %d", status)
	}
	said := d.stderr.String()
	for name := range bad {
		if !strings.Contains(said, "SLOWLOG_"+name+": ") {
			t.Errorf("nothing is said of %s", name)
		}
	}
	if !strings.Contains(said, "did you mean SLOWLOG_REDIS_LOST_URL?") || strings.Contains(said, "s3cret") {
		t.Error("want a hint for the misspelt name, and no secret")
	}
	if server.Asked("") > 0 || d.stdout.String() != "" {
		t.Error("the daemon went to work all the same")
	}
}

func TestSettingsAsPeopleTypeThemWork(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	server.Log([]any{"GET", "user:17"})
	d := startDaemon(t, settings{
		"INSTANCES": " Shared-State,\r\n", "SINK": "STDOUT", "REDIS_REDACT": "Keys ", "REDIS_INTERVAL": "0.1",
		"REDIS_SHARED_STATE_URL": `"REDIS://` + server.Address + `/3"`, "REDIS_LABELS": "team = Site Reliability,",
		"SHIPPER_SERVICE_HOST": "127.0.0.1", "LOG_LEVL": "debug",
	})
	got := awaitCount(t, 2, d.records)[1]
	expectFields(t, got, map[string]any{"redis.instance": "shared-state", "redis.slowlog.key": "user:*", "labels.team": "Site Reliability"})
	expectWarnings(t, d, "did you mean SLOWLOG_LOG_LEVEL?")
}
