package testserver

import (
	"fmt"
	"testing"
)

// StartKvrocks starts a real Kvrocks. It has no threshold that a transaction can lower,
// so Log and Burst do not work: every command is logged.
func StartKvrocks(t testing.TB) *Redis {
	t.Helper()
	port := FreePort(t)
	return startProgram(t, port, "", Tool(t, "kvrocks-2.14"), "--bind", "127.0.0.1", "--port", fmt.Sprint(port),
		"--dir", t.TempDir(), "--workers", "1", "--slowlog-log-slower-than", "0", "--slowlog-max-len", "10000")
}
