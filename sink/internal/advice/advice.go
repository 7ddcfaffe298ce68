// Package advice adds what to do to the errors that every network sink meets.
package advice

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Connection returns err, with the remedy where it is a known failure to connect.
func Connection(err error) error {
	if remedy := remedyFor(err); remedy != "" {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}

func remedyFor(err error) string {
	var operation *net.OpError
	switch {
	case is[x509.HostnameError](err):
		return "connect by a name that the certificate holds, or set the sink's SERVER_NAME to one"
	case is[x509.UnknownAuthorityError](err):
		return "set the sink's CA_FILE to the authority that signed the server's certificate"
	case is[tls.RecordHeaderError](err):
		return "the server does not speak TLS on this port, so check the URL's scheme"
	case errors.As(err, &operation) && operation.Op == "remote error":
		return "the server refused the TLS session, so check the sink's CERT_FILE and KEY_FILE"
	case is[*net.DNSError](err), errors.Is(err, syscall.ECONNREFUSED):
		return "check the sink's URL, and that the server is running"
	}
	return ""
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
