package testserver

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

//go:embed forward.js
var forwardScript string

// ForwardOptions chooses a server. The zero value is plain TCP on 127.0.0.1, open to all.
type ForwardOptions struct {
	// Socket is a unix socket's path, to listen on in place of TCP.
	Socket string
	// Certificate turns TLS on. With ClientCA, clients must show a certificate that it signed.
	Certificate *Certificate
	ClientCA    *CA
	// SharedKey turns the handshake on. Users maps the names that it then asks for to passwords.
	SharedKey string
	Users     map[string]string
}

// Forward is the Forward protocol server that Fluentd's makers wrote for Node.js.
// It acknowledges a chunk before Events shows it.
type Forward struct {
	*Process
	// Address is host:port, or the socket's path.
	Address string
	output  Output
}

// Event is what a Forward server received.
type Event struct {
	Tag    string
	Time   time.Time
	Record json.RawMessage
}

// StartForward starts a plain server.
func StartForward(t testing.TB) *Forward {
	t.Helper()
	return StartForwardWith(t, ForwardOptions{})
}

// StartForwardWith starts a server and waits until it listens.
func StartForwardWith(t testing.TB, options ForwardOptions) *Forward {
	t.Helper()
	type object = map[string]any
	f := &Forward{Address: options.Socket}
	given := object{"listenOptions": object{"path": options.Socket}}
	if options.Socket == "" {
		port := FreePort(t)
		f.Address = fmt.Sprint("127.0.0.1:", port)
		given["listenOptions"] = object{"host": "127.0.0.1", "port": port}
	}
	if options.Certificate != nil {
		secure := object{"cert": string(options.Certificate.CertPEM), "key": string(options.Certificate.KeyPEM)}
		if options.ClientCA != nil {
			secure["ca"], secure["requestCert"] = string(options.ClientCA.PEM), true
		}
		given["tlsOptions"] = secure
	}
	if options.SharedKey != "" {
		given["security"] = object{
			"serverHostname": "forward.test", "sharedKey": options.SharedKey,
			"authorize": options.Users != nil, "userDict": options.Users,
		}
	}
	argument, err := json.Marshal(given)
	must(t, err)
	var stderr Output
	cmd := exec.Command("node", "--eval", forwardScript, string(argument))
	cmd.Env = append(os.Environ(), "NODE_PATH="+Tool(t, "forward-modules"))
	cmd.Stdout, cmd.Stderr = &f.output, &stderr
	f.Process = Start(t, cmd)
	Eventually(t, func() error {
		if !f.Running() {
			t.Fatalf("the Forward server exited:\n%s", &stderr)
		}
		if !strings.HasPrefix(f.output.String(), "ready\n") {
			return errors.New("the Forward server does not listen")
		}
		return nil
	})
	return f
}

// Events is all that has arrived so far, in order, repeats included.
func (f *Forward) Events(t testing.TB) []Event {
	t.Helper()
	var events []Event
	for line := range strings.Lines(strings.TrimPrefix(f.output.String(), "ready\n")) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		var printed struct {
			Event
			Epoch, Nano int64
		}
		must(t, json.Unmarshal([]byte(line), &printed))
		printed.Time = time.Unix(printed.Epoch, printed.Nano)
		events = append(events, printed.Event)
	}
	return events
}
