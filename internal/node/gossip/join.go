package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// retryEvery paces joins. Healing a partition can take two: one to tell a
	// node that it is thought dead, and one to hear it object.
	retryEvery = 200 * time.Millisecond
	// refreshEvery paces DNS lookups while nothing is amiss.
	refreshEvery = 2 * time.Second
	// patience is how long a node may find nobody before that is a problem.
	// Nodes that are started together are not ready together.
	patience = 2 * time.Second
	// doubtFor is how long a node checks its own address after it was taken for
	// failed. It spans two of the full exchanges that bring such news.
	doubtFor  = 12 * time.Second
	selfPings = 10
)

var errOnlySelf = errors.New("it leads only to this node")

// repeat calls f now, and then at every interval until ctx ends.
func repeat(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// court joins whoever is behind one entry of cluster.join, again and again.
func (p *Pool) court(ctx context.Context, seed address) {
	var (
		subject     = "join " + seed.String()
		lastSuccess = time.Now()
		settled     bool
		changes     uint64
	)
	repeat(ctx, retryEvery, func() {
		if settled && changes == p.changes.Load() && time.Since(lastSuccess) < refreshEvery {
			return
		}
		changes = p.changes.Load()
		err := p.joinSeed(ctx, seed)
		// Another cluster will not change its mind soon, and is reported by name.
		settled = err == nil || otherCluster.MatchString(err.Error())
		switch {
		case settled || len(p.Peers()) > 1: // One entry that works is enough.
			lastSuccess = time.Now()
			p.trouble.Clear(subject)
		case time.Since(lastSuccess) > patience && ctx.Err() == nil:
			p.trouble.Report(subject, fmt.Sprintf("found no other node at %v, from cluster.join: %v", seed, err))
		}
	})
}

func (p *Pool) joinSeed(ctx context.Context, seed address) error {
	addrs, err := seed.resolve(ctx, p.config.Names)
	if err != nil {
		return err
	}
	addrs = slices.DeleteFunc(addrs, p.own.isAt)
	if len(addrs) == 0 {
		return errOnlySelf
	}
	// A run that is known may have found the cluster since it was last asked.
	if !p.border.inDoubt() {
		addrs = p.vacant(addrs)
	}
	failures := p.join(addrs)
	if slices.ContainsFunc(failures, p.border.invite) {
		failures = p.join(addrs)
	}
	return cmp.Or(failures...)
}

// recall joins the addresses of runs that failed or left, since a node that
// comes back there may have nobody in its own cluster.join. Serf would retry
// one failed run at a time, and none that left.
func (p *Pool) recall(ctx context.Context) {
	var (
		changes  uint64
		absent   []netip.AddrPort
		failed   []string
		lastNews time.Time
	)
	repeat(ctx, retryEvery, func() {
		if latest := p.changes.Load(); latest != changes {
			changes, lastNews = latest, time.Now()
			absent, failed = p.absentees()
			p.trouble.Clear("failed")
		}
		if len(absent) > 0 {
			p.join(p.vacant(absent)) // Most of them are gone for good.
		}
		if len(failed) > 0 && time.Since(lastNews) > patience {
			p.trouble.Report("failed", fmt.Sprintf(
				"no answer to gossip from %s; check that it is running and that its gossip.advertise is right", strings.Join(failed, " or ")))
		}
	})
}

// absentees returns the last addresses of the nodes that have no live run, and
// describes those of them that failed.
func (p *Pool) absentees() (addrs []netip.AddrPort, failed []string) {
	live := map[cluster.NodeID]bool{}
	for _, peer := range p.Peers() {
		live[peer.ID] = true
	}
	for _, m := range p.members() {
		peer, ok := peerOf(m)
		if !ok || live[peer.ID] {
			continue
		}
		addrs = append(addrs, addrOf(m))
		if m.Status == serf.StatusFailed {
			failed = append(failed, fmt.Sprintf("node %d at %v", peer.ID, addrOf(m)))
		}
	}
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	slices.Sort(failed)
	return slices.Compact(addrs), slices.Compact(failed)
}

// vacant returns those of addrs at which no live run is known.
func (p *Pool) vacant(addrs []netip.AddrPort) []netip.AddrPort {
	members := p.members()
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.AddrPort) bool {
		return slices.ContainsFunc(members, func(m serf.Member) bool { return m.Status == serf.StatusAlive && addrOf(m) == addr })
	})
}

// join exchanges state with each of addrs, and returns the failures.
func (p *Pool) join(addrs []netip.AddrPort) []error {
	errs := make([]error, len(addrs))
	var joins sync.WaitGroup
	for i, addr := range addrs {
		// Serf's own Join takes turns, so one silent address would hold up the
		// rest. All it adds is to overrule an earlier leave under the same name.
		joins.Go(func() {
			_, err := p.serf.Load().Memberlist().Join([]string{addr.String()})
			// Memberlist wraps it in a list that takes several lines to print.
			errs[i] = cmp.Or(errors.Unwrap(err), err)
		})
	}
	joins.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// checkReach says so when the others take this node for failed, and it cannot
// reach itself either. The second alone proves nothing behind a NAT.
func (p *Pool) checkReach(ctx context.Context, advertised netip.AddrPort) {
	var (
		accusations uint64
		lastAccused time.Time
	)
	repeat(ctx, refreshEvery, func() {
		if latest := p.accusations.Load(); latest != accusations {
			accusations, lastAccused = latest, time.Now()
		}
		if time.Since(lastAccused) > doubtFor {
			return
		}
		// A busy node can miss the deadline of one ping.
		for range selfPings {
			if _, err := p.serf.Load().Memberlist().Ping(nameOf(p.config.Self), net.UDPAddrFromAddrPort(advertised)); err == nil || ctx.Err() != nil {
				p.trouble.Clear("reach")
				return
			}
		}
		p.trouble.Report("reach", fmt.Sprintf(
			"this node does not answer at its gossip.advertise %v; set that to a host:port at which the other nodes reach it, by UDP and TCP", advertised))
	})
}

// watchAdvertise says so when gossip.advertise comes to mean another address,
// because serf cannot move a live member.
func (p *Pool) watchAdvertise(ctx context.Context, advertised netip.AddrPort) {
	repeat(ctx, refreshEvery, func() {
		if addrs, err := p.own.advertiseName.resolve(ctx, p.config.Names); err == nil && !slices.Contains(addrs, advertised) {
			p.trouble.Report("advertise", fmt.Sprintf("gossip.advertise %v now leads to %v, but this node announces %v; restart it",
				p.own.advertiseName, addrs[0], advertised))
		}
	})
}
