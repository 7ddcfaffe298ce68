package testserver

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// OpenSearchOptions chooses a server. The zero value is the cheapest to start.
type OpenSearchOptions struct {
	// FullSpeed asks for a server of one's own with the optimising compiler, for benchmarks.
	FullSpeed bool
}

// OpenSearch is a real single-node cluster. Tests share it, so each names its indices and
// templates with UniqueName and leaves the cluster's settings alone.
type OpenSearch struct {
	// URL has no final slash.
	URL string
}

// StartOpenSearch starts a server, unless TEST_OPENSEARCH_URL names one that is running.
func StartOpenSearch(t testing.TB) *OpenSearch {
	t.Helper()
	return StartOpenSearchWith(t, OpenSearchOptions{})
}

// StartOpenSearchWith starts a server and waits until it can take writes.
func StartOpenSearchWith(t testing.TB, options OpenSearchOptions) *OpenSearch {
	t.Helper()
	if url := os.Getenv("TEST_OPENSEARCH_URL"); url != "" && !options.FullSpeed {
		return &OpenSearch{URL: strings.TrimSuffix(url, "/")}
	}
	prefix := Tool(t, "opensearch")
	home := openSearchHome(t, filepath.Join(prefix, "libexec", "opensearch"), options)
	port := FreePort(t)
	var output Output
	cmd := exec.Command(filepath.Join(home, "bin", "opensearch"),
		"-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1",
		fmt.Sprint("-Ehttp.port=", port), fmt.Sprint("-Etransport.port=", FreePort(t)),
		"-Ecluster.routing.allocation.disk.threshold_enabled=false", "-Ecluster.max_shards_per_node=10000")
	cmd.Dir = home
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"OPENSEARCH_JAVA_HOME=" + filepath.Join(prefix, "lib", "jvm"),
		"OPENSEARCH_TMPDIR=" + filepath.Join(home, "tmp"),
	}
	cmd.Stdout, cmd.Stderr = &output, &output
	if os.Getuid() == 0 {
		runAsNobody(t, cmd)
	}
	process := Start(t, cmd)
	o := &OpenSearch{URL: fmt.Sprint("http://127.0.0.1:", port)}
	// A JVM on a busy machine can take longer than Patience.
	for deadline := time.Now().Add(4 * Patience); ; time.Sleep(250 * time.Millisecond) {
		status, _, err := o.Try(http.MethodGet, "/_cluster/health?wait_for_status=green&timeout=5s", "")
		if status == http.StatusOK {
			return o
		}
		if !process.Running() || time.Now().After(deadline) {
			t.Fatalf("OpenSearch did not start (%v):\n%s", cmp.Or[any](err, status), &output)
		}
	}
}

// openSearchHome makes a private installation with only the modules that tests use.
func openSearchHome(t testing.TB, installed string, options OpenSearchOptions) string {
	t.Helper()
	// Not t.TempDir: the server may outlive t, and another user must be able to enter.
	home, err := os.MkdirTemp("", "slowlog-shipper-opensearch")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	for _, dir := range []string{
		"bin", "config", "lib", "agent", "modules/transport-netty4", "modules/ingest-common", "modules/lang-painless",
	} {
		must(t, os.CopyFS(filepath.Join(home, dir), os.DirFS(filepath.Join(installed, dir))))
	}
	for _, dir := range []string{"plugins", "logs", "tmp"} {
		must(t, os.Mkdir(filepath.Join(home, dir), 0o755))
	}
	flags := "-Xms1g\n-Xmx1g\n-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}\n-javaagent:agent/opensearch-agent.jar\n"
	if !options.FullSpeed {
		flags += "-XX:+UseSerialGC\n-XX:TieredStopAtLevel=1\n-XX:ReservedCodeCacheSize=128m\n"
	}
	must(t, os.WriteFile(filepath.Join(home, "config", "jvm.options"), []byte(flags), 0o644))
	return home
}

// runAsNobody hands cmd and its directory to another user, because OpenSearch refuses root.
func runAsNobody(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	const nobody = 65534
	must(t, filepath.WalkDir(cmd.Dir, func(path string, _ os.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, nobody, nobody))
	}))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
