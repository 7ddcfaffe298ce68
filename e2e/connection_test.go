//go:build servers

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slowlog-shipper/internal/testserver"
)

// startTLSRedis starts a server that also listens on the port returned, for clients that ca has signed.
func startTLSRedis(t *testing.T, ca *testserver.CA, name string, args ...string) (*testserver.Redis, int) {
	t.Helper()
	certificate, port := ca.Issue(t, name), testserver.FreePort(t)
	return testserver.StartRedis(t, append(args, "--tls-port", fmt.Sprint(port), "--tls-ca-cert-file", ca.File,
		"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile)...), port
}

// rotate replaces a file at once, as the kubelet does.
func rotate(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

func TestRotatedPasswordAndCertificatesNeedNoRestart(t *testing.T) {
	t.Parallel()
	ca := testserver.NewCA(t)
	server, port := startTLSRedis(t, ca, "127.0.0.1", readerACL(singleGrants)...)
	address := fmt.Sprint("127.0.0.1:", port)
	client, dir := ca.Issue(t, "shipper"), t.TempDir()
	caFile, passwordFile := filepath.Join(dir, "ca"), filepath.Join(dir, "password")
	rotate(t, caFile, ca.PEM)
	rotate(t, passwordFile, []byte("secret\n"))
	d := startDaemon(t, settings{
		"REDIS_URL": "rediss://" + address, "REDIS_USERNAME": "reader", "REDIS_PASSWORD_FILE": passwordFile,
		"REDIS_CA_FILE": caFile, "REDIS_CERT_FILE": client.CertFile, "REDIS_KEY_FILE": client.KeyFile,
	})
	server.Burst(3)
	awaitExactlyOnce(t, server, d.records)

	ca = testserver.NewCA(t)
	own, renewed := ca.Issue(t, "127.0.0.1"), ca.Issue(t, "shipper")
	server.Do("CONFIG", "SET", "tls-ca-cert-file", ca.File, "tls-cert-file", own.CertFile, "tls-key-file", own.KeyFile)
	server.Do("ACL", "SETUSER", "reader", "resetpass", ">r0tated")
	server.Do("CLIENT", "KILL", "USER", "reader")
	server.Burst(3)
	d.awaitLog("CA_FILE")
	d.awaitFleet(nil, address)
	rotate(t, caFile, ca.PEM)
	rotate(t, client.CertFile, renewed.CertPEM)
	rotate(t, client.KeyFile, renewed.KeyPEM)
	rotate(t, passwordFile, []byte("r0tated\r\n"))
	awaitExactlyOnce(t, server, d.records)
	if log := d.stderr.String(); strings.Contains(log, "secret") || strings.Contains(log, "r0tated") {
		t.Error("the log shows a password")
	}
}

func TestTLSChecksTheNameThatWasGiven(t *testing.T) {
	t.Parallel()
	ca := testserver.NewCA(t)
	server, port := startTLSRedis(t, ca, "localhost", "--tls-auth-clients", "no")
	server.Burst(2)
	byAddress := fmt.Sprint("rediss://127.0.0.1:", port)
	d := startDaemon(t, settings{
		"INSTANCES": "dns,named,mismatched,untrusted", "REDIS_CA_FILE": ca.File,
		"REDIS_DNS_URL": fmt.Sprint("rediss://localhost:", port), "REDIS_DNS_MODE": "dns",
		"REDIS_NAMED_URL": byAddress, "REDIS_NAMED_SERVER_NAME": "localhost",
		"REDIS_MISMATCHED_URL": byAddress,
		"REDIS_UNTRUSTED_URL":  byAddress, "REDIS_UNTRUSTED_SERVER_NAME": "localhost", "REDIS_UNTRUSTED_CA_FILE": testserver.NewCA(t).File,
	})
	d.awaitLog("SERVER_NAME")
	d.awaitLog("CA_FILE")
	records := awaitCount(t, 4, d.records)
	if dns := where(where(records, "redis.instance", "dns"), "server.address", "127.0.0.1"); len(dns) != 2 || len(where(records, "redis.instance", "named")) != 2 {
		t.Errorf("want two records of dns, by address, and two of named: %v", records)
	}
}

func TestUnixSocketsIPv6AndCredentialsInAURL(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w#rd,1 %"
	// A socket's path must be short, and the test's own folder is not.
	dir, err := os.MkdirTemp("", "socket")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	local := testserver.StartRedisWith(t, testserver.RedisOptions{Password: password, Args: []string{"--unixsocket", socket, "--requirepass", password}})
	overIPv6 := testserver.StartRedisWith(t, testserver.RedisOptions{Host: "::1", Args: readerACL(singleGrants)})
	local.Burst(2)
	overIPv6.Burst(3)
	socketURL := url.URL{Scheme: "unix", User: url.UserPassword("", password), Path: socket}
	d := startDaemon(t, settings{"REDIS_URL": strings.ReplaceAll(socketURL.String(), ",", "%2C") + " redis://reader:secret@" + overIPv6.Address})
	records := awaitCount(t, 5, d.records)
	if len(where(records, "server.address", socket)) != 2 || len(where(records, "server.address", "::1")) != 3 {
		t.Errorf("want two records from the socket and three from ::1: %v", records)
	}
	expectWarnings(t, d)
}

func TestOneServerAtTwoAddressesShipsOnce(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, longLog...)
	server.Burst(50)
	addresses := []string{server.Address, fmt.Sprint("localhost:", server.Port)}
	stopLoad := steadyLoad(t, server)
	d := startDaemon(t, settings{"REDIS_URL": strings.Join(addresses, ","), "REDIS_INTERVAL": "10ms"})
	d.awaitFleet(addresses)
	d.awaitMetric("slowlog_shipper_entries_read_total", func(sum float64) bool { return sum > 150 })
	stopLoad()
	expectWarnings(t, d)
	awaitExactlyOnce(t, server, d.records)
}

func TestInstancesOnOneServerEachGetACopyAndOneWarning(t *testing.T) {
	t.Parallel()
	server, search := testserver.StartRedis(t), sharedOpenSearch(t)
	server.Log([]any{"SET", "user:17", "value"})
	index := search.UniqueName(t)
	given := settings{
		"INSTANCES": "cache,queues,sessions", "REDIS_URL": server.Address, "REDIS_QUEUES_URL": fmt.Sprint("redis://localhost:", server.Port, "/1"),
		"REDIS_QUEUES_REDACT": "none", "REDIS_SESSIONS_REDACT": "keys", "ELASTICSEARCH_URL": search.URL, "STATE_DIR": t.TempDir(),
	}
	messages := map[string]string{"cache": "SET user:17 ?", "queues": "SET user:17 value", "sessions": "SET user:* ?"}
	for name := range messages {
		given["REDIS_"+strings.ToUpper(name)+"_INDEX"] = index + "-" + name
	}
	d := startDaemon(t, given)
	for name, message := range messages {
		records := awaitCount(t, 2, indexed(t, index+"-"+name))
		if len(where(where(records, "redis.instance", name), "message", message)) != 1 {
			t.Errorf("the index of %s lacks %q: %v", name, message, records)
		}
	}
	d.stop()
	if log := d.stderr.String(); strings.Count(log, "same server") != 1 || !strings.Contains(log, "cache,queues,sessions") {
		t.Error("want one warning that names all three")
	}
}

func TestALoadBalancerThatChangesServerRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, grants := range map[string]string{"with INFO": singleGrants, "without INFO": "+slowlog|get"} {
		t.Run(name, func(t *testing.T) {
			servers := []*testserver.Redis{testserver.StartRedis(t, readerACL(grants)...), testserver.StartRedis(t, readerACL(grants)...)}
			if grants != singleGrants {
				// Only ID, time and duration now tell entries apart, and two as quick as these could share all three.
				servers[1].Burst(200)
				servers[1].Do("SLOWLOG", "RESET")
			}
			balancer := testserver.StartBalancer(t, servers[0].Address)
			d := startDaemon(t, with(asReader, settings{"REDIS_URL": balancer.Address}))
			var want []string
			for turn := range 6 {
				key := fmt.Sprint("turn:", turn)
				servers[turn%2].Log([]any{"GET", key})
				balancer.Switch(servers[turn%2].Address)
				want = append(want, "", key)
				awaitCount(t, len(want), func() []document { return entries(d.records()) })
			}
			d.stop()
			for i, record := range awaitCount(t, len(want), func() []document { return entries(d.records()) }) {
				if record.text("redis.slowlog.key") != want[i] {
					t.Errorf("record %d is not of %q: %v", i, want[i], record)
				}
			}
			for _, gap := range gaps(d.records()) {
				expectFields(t, gap, map[string]any{"redis.gap.count": nil})
			}
		})
	}
}
