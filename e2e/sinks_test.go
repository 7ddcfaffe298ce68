//go:build servers

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"slowlog-shipper/internal/testserver"
)

// redisPair is two instances, each with its own index.
type redisPair struct {
	cache, queues *testserver.Redis
	prefix        string
}

// startRedisPair starts two servers whose logs already hold keys that are no valid UTF-8.
func startRedisPair(t *testing.T, prefix string) redisPair {
	t.Helper()
	p := redisPair{testserver.StartRedis(t), testserver.StartRedis(t), prefix}
	p.cache.Log([]any{"GET", "\xff\x00k"}, []any{"GET", strings.Repeat("€", 50)})
	p.queues.Log([]any{"LRANGE", "queue:default", 0, -1})
	return p
}

func (p redisPair) settings(more settings) settings {
	all := settings{
		"INSTANCES":       "cache,queues",
		"REDIS_CACHE_URL": p.cache.Address, "REDIS_CACHE_INDEX": p.prefix + "-cache",
		"REDIS_QUEUES_URL": p.queues.Address, "REDIS_QUEUES_INDEX": p.prefix + "-queues",
	}
	maps.Copy(all, more)
	return all
}

// ship adds entries while d runs, and expects each once. Under fetches what went to one instance's index.
func (p redisPair) ship(t *testing.T, d *daemon, under func(instance string) func() []document) {
	t.Helper()
	d.awaitServers(2)
	p.cache.Burst(100)
	p.queues.Burst(50)
	for instance, server := range map[string]*testserver.Redis{"cache": p.cache, "queues": p.queues} {
		awaitExactlyOnce(t, server, under(instance))
		awaitCount(t, int(server.Logged()), under(instance))
	}
	awaitCount(t, 1, func() []document { return where(under("cache")(), "redis.slowlog.key", "\\xff\x00k") })
	d.stop()
}

func TestInstancesReachTheirOwnIndices(t *testing.T) {
	t.Parallel()
	search := sharedOpenSearch(t)
	p := startRedisPair(t, search.UniqueName(t))
	d := startDaemon(t, p.settings(settings{"ELASTICSEARCH_URL": search.URL, "REDIS_QUEUES_INDEX": p.prefix + "-queues-%Y.%m.%d"}))
	p.ship(t, d, func(instance string) func() []document { return indexed(t, p.prefix+"-"+instance+"*") })

	for _, hit := range search.Search(t, p.prefix+"*", "redis.instance:queues") {
		record := parseDocument(t, hit.Source)
		date := strings.ReplaceAll(record.text("@timestamp")[:len(time.DateOnly)], "-", ".")
		if hit.Index != p.prefix+"-queues-"+date || hit.ID != record.text("event.id") {
			t.Fatalf("%s/%s holds %s", hit.Index, hit.ID, hit.Source)
		}
	}
	// Without our template, a fingerprint would be text, which does not aggregate.
	reply := search.Do(t, http.MethodPost, "/"+p.prefix+"*/_search",
		`{"size":0,"aggs":{"top":{"terms":{"field":"redis.slowlog.fingerprint"}}}}`)
	if !strings.Contains(string(reply), `"failed":0`) || !strings.Contains(string(reply), "LRANGE queue:default") {
		t.Errorf("got %s", reply)
	}
}

func TestInstancesReachAForwardServer(t *testing.T) {
	t.Parallel()
	ca := testserver.NewCA(t)
	client := ca.Issue(t, "shipper")
	server := testserver.StartForwardWith(t, testserver.ForwardOptions{
		Certificate: ca.Issue(t, "fluentd.test"), ClientCA: ca, SharedKey: "key", Users: map[string]string{"shipper": "password"},
	})
	p := startRedisPair(t, "slow")
	d := startDaemon(t, p.settings(settings{
		"FLUENTD_URL": "tls://" + server.Address, "FLUENTD_SERVER_NAME": "fluentd.test", "FLUENTD_CA_FILE": ca.File,
		"FLUENTD_CERT_FILE": client.CertFile, "FLUENTD_KEY_FILE": client.KeyFile,
		"FLUENTD_SHARED_KEY": "key", "FLUENTD_USERNAME": "shipper", "FLUENTD_PASSWORD": "password",
	}))
	p.ship(t, d, func(instance string) func() []document {
		return func() []document { return where(forwarded(t, server)(), "index", "slow-"+instance) }
	})
	for _, event := range server.Events(t) {
		var record struct {
			Time time.Time `json:"@timestamp"`
		}
		if err := json.Unmarshal(event.Record, &record); err != nil || event.Tag != "redis.slowlog" || !event.Time.Equal(record.Time) {
			t.Fatalf("tag %s and time %v for %s", event.Tag, event.Time, event.Record)
		}
	}
}

func TestInstancesReachStdout(t *testing.T) {
	t.Parallel()
	p := startRedisPair(t, "slow")
	d := startDaemon(t, p.settings(nil))
	p.ship(t, d, func(instance string) func() []document {
		return func() []document { return where(d.records(), "redis.instance", instance) }
	})
}

func TestRotatedSinkFilesNeedNoRestart(t *testing.T) {
	t.Parallel()
	search := sharedOpenSearch(t)
	ca := testserver.NewCA(t)
	proxy := testserver.StartHTTPProxy(t, search.URL, &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").TLS}})
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if _, password, _ := r.BasicAuth(); password == "s3cret-new" {
			upstream.ServeHTTP(w, r)
		} else {
			http.Error(w, fmt.Sprint("wrong: ", password), http.StatusUnauthorized)
		}
	})
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	redis, index := testserver.StartRedis(t), search.UniqueName(t)
	redis.Burst(10)
	d := startDaemon(t, settings{
		"REDIS_URL": redis.Address, "REDIS_INDEX": index, "ELASTICSEARCH_URL": proxy.URL, "ELASTICSEARCH_USERNAME": "shipper",
		"ELASTICSEARCH_CA_FILE":       write("ca", testserver.NewCA(t).PEM),
		"ELASTICSEARCH_PASSWORD_FILE": write("password", []byte("s3cret-old\n")),
	})
	d.awaitLog("set the sink's CA_FILE")
	write("ca", ca.PEM)
	d.awaitLog("the credentials were refused")
	write("password", []byte("s3cret-new\r\n"))
	awaitExactlyOnce(t, redis, indexed(t, index))
	if strings.Contains(d.stderr.String(), "s3cret") {
		t.Error("the log holds the password")
	}
}

func TestBlockedStdoutNeitherHoldsUpShutdownNorTearsLines(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t, "--slowlog-max-len", "1000")
	redis.Burst(1000)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	given := settings{"REDIS_URL": redis.Address, "STATE_DIR": t.TempDir(), "LISTEN": fmt.Sprint("127.0.0.1:", testserver.FreePort(t))}
	blocked := &daemon{t: t, listen: given["LISTEN"]}
	cmd := command(given)
	cmd.Stdout = writer
	blocked.Process = testserver.Start(t, cmd)
	_ = writer.Close()
	awaitEntriesRead(blocked, 1000)
	blocked.stop()
	if _, err := io.Copy(&blocked.stdout, reader); err != nil || !strings.HasSuffix(blocked.stdout.String(), "\n") {
		t.Fatalf("the output ends within a line (%v)", err)
	}

	next := startDaemon(t, given)
	got := awaitAccount(t, redis, func() []document { return append(blocked.records(), next.records()...) })
	if got.delivered != 1000 {
		t.Errorf("got %+v", got)
	}
}
