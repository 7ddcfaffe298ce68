package fluentd

import (
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// handshake proves that we know the shared key and, if asked, a password, and checks that the
// server knows the key too. It is the exchange of HELO, PING and PONG in the Forward protocol.
func (c *connection) handshake(options Options) error {
	key, err := options.SharedKey()
	if err != nil {
		return err
	}
	helo, err := c.expect("HELO", 2)
	if err != nil {
		return fmt.Errorf("the server began no handshake; check that it has a shared key, and whether it expects TLS: %w", err)
	}
	greeting, _ := helo[1].(map[string]any)
	nonce, passwordSalt := text(greeting["nonce"]), text(greeting["auth"])
	c.reusable = greeting["keepalive"] != false

	var passwordDigest string
	if options.Password != nil {
		password, err := options.Password()
		if err != nil {
			return err
		}
		passwordDigest = digest(passwordSalt, options.Username, password)
	}
	hostname, _ := os.Hostname()
	salt := rand.Text()[:16]
	ping := msgp.AppendArrayHeader(nil, 6)
	for _, field := range []string{"PING", hostname, salt, digest(salt, hostname, nonce, key), options.Username, passwordDigest} {
		ping = msgp.AppendString(ping, field)
	}
	if _, err := c.conn.Write(ping); err != nil {
		return fmt.Errorf("in the handshake: %w", err)
	}

	pong, err := c.expect("PONG", 5)
	if err != nil {
		return fmt.Errorf("the server did not finish the handshake; check the sink's SHARED_KEY, USERNAME and PASSWORD: %w", err)
	}
	accepted, reason, serverName, proof := pong[1] == true, text(pong[2]), text(pong[3]), text(pong[4])
	if !accepted {
		return fmt.Errorf("the server refused the handshake (%.200q); check the sink's SHARED_KEY, USERNAME and PASSWORD", reason)
	}
	if subtle.ConstantTimeCompare([]byte(proof), []byte(digest(salt, serverName, nonce, key))) != 1 {
		return errors.New("the server does not know the shared key; check the sink's URL and SHARED_KEY")
	}
	return nil
}

// expect reads a message of the handshake.
func (c *connection) expect(kind string, length int) ([]any, error) {
	reply, err := c.read()
	if err != nil {
		return nil, err
	}
	fields, ok := parseMessage(reply, kind, length)
	if !ok {
		return nil, errNotForward
	}
	return fields, nil
}

// parseMessage decodes an array of at least length fields, of which the first is kind.
func parseMessage(reply []byte, kind string, length int) ([]any, bool) {
	if msgp.NextType(reply) != msgp.ArrayType {
		return nil, false
	}
	value, _, err := msgp.ReadIntfBytes(reply)
	fields, _ := value.([]any)
	return fields, err == nil && len(fields) >= length && text(fields[0]) == kind
}

// text accepts a string or bytes, because servers differ in which they send.
func text(value any) string {
	if raw, ok := value.([]byte); ok {
		return string(raw)
	}
	s, _ := value.(string)
	return s
}

func digest(parts ...string) string {
	sum := sha512.Sum512([]byte(strings.Join(parts, "")))
	return hex.EncodeToString(sum[:])
}
