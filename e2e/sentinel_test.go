//go:build servers

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"slowlog-shipper/internal/testserver"
)

func TestSentinelFailoverUnderLoadRepeatsAndLosesNothing(t *testing.T) {
	t.Parallel()
	options := testserver.RedisOptions{Args: slices.Concat(longLog, readerACL(singleGrants))}
	master, unwanted := testserver.StartRedisWith(t, options), testserver.StartRedisWith(t, options)
	heir := testserver.StartReplica(t, master, options)
	bystander := testserver.StartReplica(t, master, testserver.RedisOptions{Args: append([]string{"--replica-priority", "0"}, options.Args...)})
	servers := []*testserver.Redis{master, heir, bystander}
	var sentinels []*testserver.Redis
	for range 3 {
		sentinels = append(sentinels, testserver.StartSentinel(t, map[string]*testserver.Redis{"main": master, "other": unwanted},
			testserver.RedisOptions{Password: "admin", Args: []string{"requirepass admin", "user finder on >other-secret " + sentinelGrants}}))
	}
	d := startDaemon(t, with(asReader, settings{
		"REDIS_URL": strings.Join(addressesOf(sentinels...), ","), "REDIS_MASTER_NAME": "main",
		"REDIS_SENTINEL_USERNAME": "finder", "REDIS_SENTINEL_PASSWORD": "other-secret",
	}))
	d.awaitFleet(addressesOf(servers...))
	stopLoad := steadyLoad(t, servers...)
	d.awaitPlace(master, "main", "master")
	d.awaitPlace(heir, "main", "slave")
	for _, sentinel := range sentinels {
		sentinel.AwaitReply("num-other-sentinels 2", "SENTINEL", "MASTER", "main")
	}

	checkCrashedRun := d.crash(master)
	sentinels[0].Kill()
	for _, sentinel := range sentinels[1:] {
		sentinel.Do("SENTINEL", "SET", "main", "down-after-milliseconds", 2000)
	}
	d.awaitPlace(heir, "main", "master")
	for _, sentinel := range sentinels[1:] {
		sentinel.AwaitReply(fmt.Sprint(heir.Port), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
	}
	d.awaitFleet(addressesOf(servers...), master.Address)
	master.Restart()
	master.Do("REPLICAOF", "127.0.0.1", heir.Port)
	d.awaitPlace(master, "main", "slave")

	stopLoad()
	checkCrashedRun()
	for _, server := range servers {
		awaitExactlyOnce(t, server, d.records)
		expectNoDenials(t, server)
	}
	if all := d.records(); len(where(all, "redis.shard", "main")) != len(all) {
		t.Error("some records are not of the shard main")
	}
}

func TestSentinelsAndTheirCredentials(t *testing.T) {
	t.Parallel()
	options := testserver.RedisOptions{Args: readerACL(singleGrants)}
	first, second := testserver.StartRedisWith(t, options), testserver.StartRedisWith(t, options)
	masters := map[string]*testserver.Redis{"first": first, "second": second}
	asFinder := settings{"REDIS_SENTINEL_USERNAME": "finder", "REDIS_SENTINEL_PASSWORD": "other-secret"}
	for _, c := range []struct {
		name, tool, user string
		given            settings
		warning          string
	}{
		{"none needed", "redis-6.2", "", nil, ""},
		{"none needed in sentinel mode", "valkey-9.1", "", settings{"REDIS_MODE": "sentinel"}, ""},
		{"those of the servers", "redis-8.8", "reader on >secret " + sentinelGrants, nil, ""},
		{"their own", "redis-6.2", "finder on >other-secret " + sentinelGrants, asFinder, ""},
		{"their own without INFO", "valkey-9.1", "finder on >other-secret +sentinel|masters +sentinel|replicas", asFinder, ""},
		{"a missing grant", "redis-server", "finder on >other-secret +info", asFinder, "add +sentinel|masters"},
		{"a wrong password", "redis-server", "finder on >changed", asFinder, "SENTINEL_PASSWORD"},
		{"a wrong password in sentinel mode", "redis-server", "finder on >changed", with(asFinder, settings{"REDIS_MODE": "sentinel"}), "SENTINEL_PASSWORD"},
	} {
		t.Run(c.name, func(t *testing.T) {
			options := testserver.RedisOptions{Tool: c.tool}
			if c.user != "" {
				options.Password, options.Args = "admin", []string{"requirepass admin", "user " + c.user}
			}
			sentinel := testserver.StartSentinel(t, masters, options)
			d := startDaemon(t, with(with(asReader, c.given), settings{"REDIS_URL": sentinel.Address}))
			if c.warning != "" {
				d.awaitLog(c.warning)
				d.awaitFleet(nil, sentinel.Address)
				return
			}
			d.awaitFleet(addressesOf(first, second))
			d.awaitPlace(second, "second", "master")
			expectWarnings(t, d)
		})
	}
}
