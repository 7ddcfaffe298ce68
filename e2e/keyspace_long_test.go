//go:build servers && long

package e2e

import (
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

// Run this on an idle machine: the slow log goes by the clock, so it also holds any command
// during which Redis had to wait for a core.
func TestKeyspaceOnAMillionKeys(t *testing.T) {
	server := testserver.StartRedis(t)
	fillKeyspace(server, 100_000)
	server.Do("CONFIG", "SET", "slowlog-log-slower-than", 10000)

	d := startCommand(t, command(settings{"REDIS_URL": server.Address}, "keyspace", "--json"))
	for d.Running() {
		// The scan outlasts the patience of Wait.
		time.Sleep(time.Second)
	}
	endOfTool(d, 0).hasRows("session:* 600000; user:*:profile 300000; project:{*}:forks_count 100000", "by_count", "pattern", "keys")
	if entries := server.Do("SLOWLOG", "GET").([]any); len(entries) > 0 {
		t.Errorf("the slow log holds %v", entries)
	}
	t.Log(server.Do("INFO", "commandstats"))
}
