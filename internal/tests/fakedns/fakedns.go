// Package fakedns stands in for the nameservers in tests.
package fakedns

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A Resolver knows the names that it has been told. The zero Resolver knows
// none, and answers at once. It is safe for concurrent use.
type Resolver struct {
	mu    sync.Mutex
	hosts map[string][]netip.Addr
	delay time.Duration
}

// Point makes host lead to these IP addresses. With none, it ceases to exist.
func (r *Resolver) Point(host string, ips ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hosts == nil {
		r.hosts = map[string][]netip.Addr{}
	}
	r.hosts[host] = nil
	for _, ip := range ips {
		r.hosts[host] = append(r.hosts[host], netip.MustParseAddr(ip))
	}
}

// Delay makes each later lookup take d, as a silent nameserver does.
func (r *Resolver) Delay(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = d
}

// LookupNetIP answers as net.Resolver does.
func (r *Resolver) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	addrs, delay := r.hosts[host], r.delay
	r.mu.Unlock()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if addrs == nil {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return addrs, nil
}
