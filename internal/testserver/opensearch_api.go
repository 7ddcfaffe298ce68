package testserver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// UniqueName is a prefix that no other test has. Indices, data streams, templates and pipelines
// whose names hold it are deleted when the test ends.
func (o *OpenSearch) UniqueName(t testing.TB) string {
	name := "t" + strings.ToLower(rand.Text()[:10])
	t.Cleanup(func() {
		pattern := "*" + name + "*"
		_, _, _ = o.Try(http.MethodPut, "/"+pattern+"/_settings", `{"index.blocks.read_only":null}`)
		for _, path := range []string{"/_data_stream/", "/", "/_index_template/", "/_template/", "/_ingest/pipeline/"} {
			_, _, _ = o.Try(http.MethodDelete, path+pattern, "")
		}
	})
	return name
}

// Try makes one request with a JSON body, which may be empty.
func (o *OpenSearch) Try(method, path, body string) (status int, reply []byte, err error) {
	request, err := http.NewRequest(method, o.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// An idle connection would look like a leak to tests that count goroutines.
	request.Close = true
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Do is Try, and fails the test unless the request succeeds.
func (o *OpenSearch) Do(t testing.TB, method, path, body string) []byte {
	t.Helper()
	status, reply, err := o.Try(method, path, body)
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: status %d, error %v: %s", method, path, status, err, reply)
	}
	return reply
}

// Hit is a document that a search found.
type Hit struct {
	Index  string          `json:"_index"`
	ID     string          `json:"_id"`
	Source json.RawMessage `json:"_source"`
}

// Search refreshes the open indices that match pattern, and returns all that query finds there,
// in no order. The query is in Lucene's syntax, such as tag:redis.slowlog or *.
func (o *OpenSearch) Search(t testing.TB, pattern, query string) []Hit {
	t.Helper()
	const pageSize = 5000
	_, _, _ = o.Try(http.MethodPost, "/"+pattern+"/_refresh?ignore_unavailable=true", "")
	quoted, _ := json.Marshal(query)
	path := "/" + pattern + "/_search?ignore_unavailable=true&scroll=2m"
	body := fmt.Sprintf(`{"size":%d,"sort":"_doc","query":{"query_string":{"query":%s}}}`, pageSize, quoted)
	var hits []Hit
	for {
		status, reply, err := o.Try(http.MethodPost, path, body)
		if status == http.StatusServiceUnavailable {
			return hits // The index is being created.
		}
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct{ Hits []Hit }
		}
		if status != http.StatusOK || json.Unmarshal(reply, &page) != nil {
			t.Fatalf("searching %s: status %d, error %v: %s", pattern, status, err, reply)
		}
		hits = append(hits, page.Hits.Hits...)
		path, body = "/_search/scroll", fmt.Sprintf(`{"scroll":"2m","scroll_id":%q}`, page.Scroll)
		if len(page.Hits.Hits) < pageSize {
			_, _, _ = o.Try(http.MethodDelete, path, fmt.Sprintf(`{"scroll_id":%q}`, page.Scroll))
			return hits
		}
	}
}
