//go:build servers

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"slowlog-shipper/internal/testserver"
)

// longLog keeps a busy machine from overrunning the ring between two polls.
var longLog = []string{"--slowlog-max-len", "100000"}

func TestClusterFailoversUnderLoadRepeatAndLoseNothing(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, 3, testserver.RedisOptions{Args: slices.Concat(longLog, readerACL(clusterGrants))}).Nodes
	shards := []string{"0-5460", "5461-10921", "10922-16383"}
	d := startDaemon(t, with(asReader, settings{"REDIS_URL": nodes[0].Address}))
	d.awaitFleet(addressesOf(nodes...))
	stopLoad := steadyLoad(t, nodes...)
	for i, node := range nodes {
		d.awaitPlace(node, shards[i%3], []string{"master", "slave"}[i/3])
	}

	// One master hands over by request. Another, the only seed, is killed.
	nodes[4].Do("CLUSTER", "FAILOVER", "TAKEOVER")
	d.awaitPlace(nodes[4], shards[1], "master")
	d.awaitPlace(nodes[1], shards[1], "slave")
	nodes[3].Do("CONFIG", "SET", "cluster-replica-no-failover", "no")
	checkCrashedRun := d.crash(nodes[0])
	d.awaitPlace(nodes[3], shards[0], "master")
	d.awaitFleet(addressesOf(nodes...), nodes[0].Address)
	nodes[0].Restart()
	d.awaitPlace(nodes[0], shards[0], "slave")

	stopLoad()
	checkCrashedRun()
	for i, node := range nodes {
		awaitExactlyOnce(t, node, d.records)
		expectNoDenials(t, node)
		for _, record := range where(d.records(), "redis.run_id", node.RunID()) {
			expectFields(t, record, map[string]any{"redis.shard": shards[i%3], "server.port": node.Port})
		}
	}
}

func TestClusterIsFollowedAsItChangesAfterItsSeedHasGone(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, 1, testserver.RedisOptions{Tool: "valkey-9.1", Args: slices.Concat(longLog, readerACL(clusterGrants))})
	master, seed := cluster.Nodes[0], cluster.Nodes[1]
	d := startDaemon(t, with(asReader, settings{"REDIS_URL": seed.Address, "REDIS_MODE": "cluster"}))
	d.awaitPlace(seed, "0-16383", "slave")
	awaitExactlyOnce(t, seed, d.records)
	d.awaitPlace(master, "0-16383", "master")

	added := cluster.Add()
	added.Burst(3)
	seedID := seed.NodeID()
	seed.Kill()
	for _, node := range []*testserver.Redis{added, master} {
		node.Do("CLUSTER", "FORGET", seedID)
	}
	added.TakeSlot(16383)
	master.Do("CONFIG", "SET", "cluster-announce-hostname", "localhost")
	stopLoad := steadyLoad(t, master, added)

	d.awaitFleet([]string{fmt.Sprint("localhost:", master.Port), added.Address})
	d.awaitPlace(master, "0-16382", "master")
	d.awaitPlace(added, "16383", "master")
	stopLoad()
	awaitExactlyOnce(t, master, d.records)
	awaitExactlyOnce(t, added, d.records)
}

func TestALoneClusterNodeIsReadAndAMissingGrantIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ tool, grants, shard string }{
		{"redis-server", singleGrants, ""},
		{"redis-8.8", clusterGrants, "7"},
	} {
		node := testserver.StartRedisWith(t, testserver.RedisOptions{Tool: c.tool, Args: append(readerACL(c.grants),
			"--cluster-enabled", "yes", "--cluster-port", fmt.Sprint(testserver.FreePort(t)))})
		node.Do("CLUSTER", "ADDSLOTS", 7)
		d := startDaemon(t, with(asReader, settings{"REDIS_URL": node.Address}))
		d.awaitPlace(node, c.shard, "master")
		if c.shard == "" {
			expectWarnings(t, d, "add +cluster|nodes")
		} else {
			expectWarnings(t, d)
		}
	}
}
