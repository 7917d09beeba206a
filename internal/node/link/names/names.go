// Package names looks up the DNS names of nodes, and remembers the answers, so
// that a cluster which has met once does not depend on its nameservers.
package names

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// patience is how long a caller waits for the first answer about a name.
	patience = 2 * time.Second
	// lookupTimeout is far longer, because a resolver gives a silent nameserver
	// 5 s before it asks the next, and does so again for each search domain.
	lookupTimeout = time.Minute
	// maxNames bounds a book, which other nodes add to.
	maxNames = 256
)

// A Resolver asks DNS. It is a *net.Resolver outside tests.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Book holds the last addresses that each name led to. It is safe for
// concurrent use.
type Book struct {
	life     context.Context
	resolver Resolver

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	// addrs outlast any failed lookup. A stale one does no harm, since nodes
	// check whom they have reached.
	addrs []netip.Addr
	// err is why the last lookup failed, if it did.
	err error
	// pending is nil unless a lookup runs, and is closed when that ends.
	pending chan struct{}
	wanted  time.Time
}

// NewBook returns an empty book, whose lookups end with life.
func NewBook(life context.Context, resolver Resolver) *Book {
	return &Book{life: life, resolver: resolver, entries: map[string]*entry{}}
}

// Lookup returns at least one address of host, those of IPv4 first, or an error.
//
// Each call asks DNS unless a question is already out, but waits only if no
// address is known, and then for 2 s at most. A later call gets the answer.
func (b *Book) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	e, answered := b.ask(host)
	if addrs, _ := b.read(e); addrs != nil {
		return addrs, nil
	}
	select {
	case <-answered:
	case <-time.After(patience):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	addrs, err := b.read(e)
	if addrs == nil && err == nil {
		err = fmt.Errorf("lookup %s: no answer from DNS yet", host)
	}
	return addrs, err
}

// ask sees to it that host is being looked up.
func (b *Book) ask(host string) (_ *entry, answered <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[host]
	if e == nil {
		b.makeRoom()
		e = new(entry)
		b.entries[host] = e
	}
	e.wanted = time.Now()
	if e.pending == nil {
		e.pending = make(chan struct{})
		go b.refresh(host, e)
	}
	return e, e.pending
}

// makeRoom drops from a full book the name that has gone unwanted the longest.
func (b *Book) makeRoom() {
	if len(b.entries) < maxNames {
		return
	}
	byWanted := func(x, y string) int { return b.entries[x].wanted.Compare(b.entries[y].wanted) }
	delete(b.entries, slices.MinFunc(slices.Collect(maps.Keys(b.entries)), byWanted))
}

func (b *Book) refresh(host string, e *entry) {
	ctx, cancel := context.WithTimeout(b.life, lookupTimeout)
	defer cancel()
	found, err := b.resolver.LookupNetIP(ctx, "ip", host)
	var addrs []netip.Addr
	for _, ip := range found {
		addrs = append(addrs, ip.Unmap())
	}
	slices.SortFunc(addrs, netip.Addr.Compare)

	b.mu.Lock()
	defer b.mu.Unlock()
	if addrs != nil {
		e.addrs = addrs
	}
	close(e.pending)
	e.err, e.pending = err, nil
}

func (b *Book) read(e *entry) ([]netip.Addr, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.addrs == nil {
		return nil, e.err
	}
	return slices.Clone(e.addrs), nil
}
