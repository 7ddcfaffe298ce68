package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CA is a throwaway certificate authority.
type CA struct {
	// File holds PEM, its certificate.
	File string
	PEM  []byte
	Pool *x509.CertPool
	own  *Certificate
}

// Certificate is a key pair that serves a server or a client.
type Certificate struct {
	CertFile, KeyFile string
	CertPEM, KeyPEM   []byte
	TLS               tls.Certificate
}

// NewCA makes an authority that nobody trusts yet.
func NewCA(t testing.TB) *CA {
	t.Helper()
	own := sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	ca := &CA{File: own.CertFile, PEM: own.CertPEM, Pool: x509.NewCertPool(), own: own}
	ca.Pool.AddCert(own.TLS.Leaf)
	return ca
}

// Issue signs a certificate for one or more host names or IP addresses.
func (ca *CA) Issue(t testing.TB, names ...string) *Certificate {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(t, ca.own, template)
}

// sign gives template a new key. Without an issuer it signs itself.
func sign(t testing.TB, issuer *Certificate, template *x509.Certificate) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := template, any(key)
	if issuer != nil {
		parent, signer = issuer.TLS.Leaf, issuer.TLS.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	dir := t.TempDir()
	c := &Certificate{
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	must(t, os.WriteFile(c.CertFile, c.CertPEM, 0o600))
	must(t, os.WriteFile(c.KeyFile, c.KeyPEM, 0o600))
	c.TLS, err = tls.X509KeyPair(c.CertPEM, c.KeyPEM)
	must(t, err)
	return c
}
