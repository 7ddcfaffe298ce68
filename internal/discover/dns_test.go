package discover

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"testing"
)

func TestEachAddressOfANameIsAServer(t *testing.T) {
	instance := instanceAt("dns", "redis.example:6380")
	instance.Endpoints[0].TLS = func() (*tls.Config, error) { return &tls.Config{}, nil }
	seeds := newSeeds(instance)
	resolveTo := func(addresses ...string) {
		seeds[0].finder.(*dnsName).resolve = func(context.Context, string, string) (found []netip.Addr, err error) {
			if addresses == nil {
				return nil, errors.New("no such host")
			}
			for _, address := range addresses {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		}
	}
	resolveTo()
	expectLook(t, seeds, "no such host", "redis.example:6380")
	resolveTo("::ffff:10.0.0.1", "fd00::1")
	expectLook(t, seeds, "", "10.0.0.1:6380", "[fd00::1]:6380")
	resolveTo()
	for range 3 {
		expectLook(t, seeds, "no such host", "10.0.0.1:6380", "[fd00::1]:6380")
	}
	resolveTo("10.0.0.1", "10.0.0.2")
	expectLook(t, seeds, "", "10.0.0.1:6380", "10.0.0.2:6380", "[fd00::1]:6380")
	expectLook(t, seeds, "", "10.0.0.1:6380", "10.0.0.2:6380")
	if config, err := merge(seeds)[0].TLS(); err != nil || config.ServerName != "redis.example" {
		t.Errorf("TLS would check the name %q (%v)", config.ServerName, err)
	}
}
