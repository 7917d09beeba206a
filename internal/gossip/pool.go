// Package gossip finds a cluster's nodes with serf, and reports when they come
// and go.
//
// Each run of a process is a serf member of its own. Restarts, new addresses and
// duplicate ids therefore never conflict here; package link settles them. What
// gossip reports is a hint: a busy node can be declared failed, and one cut
// link goes unnoticed.
package gossip

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/link/trouble"
)

// Config describes one node's part in the gossip.
type Config struct {
	Self cluster.Member
	// Listen is the address to bind, for TCP and UDP. Advertise, if set, is
	// where others reach it. Either host may be a DNS name.
	Listen, Advertise string
	// PeerAddr and HTTPAddr are passed on to the other nodes. An unspecified
	// host stands for the one that gossip advertises.
	PeerAddr, HTTPAddr string
	// Join lists gossip addresses. It may include this node's own.
	Join []string
	// Secrets encrypt the gossip. The first is used, and all are accepted.
	Secrets []string
	Logger  *slog.Logger
	// Notify hears of other runs, one call at a time. While it blocks, only the
	// latest event of each run is kept.
	Notify func(Event)
}

// A Pool is one node's membership in the gossip. Its methods are safe for
// concurrent use.
type Pool struct {
	config      Config
	serf        *serf.Serf
	own         endpoint
	namesOthers bool
	trouble     *trouble.Board
	// changes counts events, so that an idle pool can tell that it is idle.
	changes atomic.Uint64
	// accusations counts the times that the others took this node for failed.
	accusations atomic.Uint64

	stopJoining context.CancelFunc
	tasks       sync.WaitGroup
	// parting keeps Leave and Close apart: memberlist panics if they overlap.
	parting sync.Mutex
}

// Start binds the gossip port, and looks for the other nodes from then on.
func Start(config Config) (*Pool, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	seeds, err := parseSeeds(config.Join)
	if err != nil {
		return nil, err
	}
	p := &Pool{config: config, trouble: trouble.NewBoard(config.Logger)}
	events := make(chan serf.Event, eventBuffer)
	if err := p.create(events); err != nil {
		return nil, err
	}
	seeds = slices.DeleteFunc(seeds, p.own.isNamed)
	p.namesOthers = len(seeds) > 0

	ctx, cancel := context.WithCancel(context.Background())
	p.stopJoining = cancel
	p.tasks.Go(func() { p.relay(events) })
	p.tasks.Go(func() { p.recall(ctx) })
	p.tasks.Go(func() { p.checkReach(ctx) })
	for _, seed := range seeds {
		p.tasks.Go(func() { p.court(ctx, seed) })
	}
	if p.own.advertiseName.isName() {
		p.tasks.Go(func() { p.watchAdvertise(ctx) })
	}
	return p, nil
}

// Peers returns the live runs, this one included, in id order.
func (p *Pool) Peers() []Peer {
	var peers []Peer
	for _, m := range p.serf.Members() {
		if peer, ok := peerOf(m); ok && (m.Status == serf.StatusAlive || peer.Member == p.config.Self) {
			peers = append(peers, peer)
		}
	}
	slices.SortFunc(peers, func(a, b Peer) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Dir, b.Dir), cmp.Compare(a.Boot, b.Boot))
	})
	return peers
}

// Addr returns the address that this node advertises.
func (p *Pool) Addr() string { return p.own.advertised.String() }

// Problems describes, for an operator, what keeps nodes from gossiping now.
func (p *Pool) Problems() []string { return p.trouble.List() }

// NamesOthers reports whether Config.Join may name a node other than this one.
//
// It never asks DNS: a name that leads nowhere, or only here, may lead to other
// nodes a moment later, and a wrong "no" would let this node found a second
// cluster. A name is this node's own only if it is the one in Listen or
// Advertise, localhost, or the machine's host name.
func (p *Pool) NamesOthers() bool { return p.namesOthers }

// Leave tells the others that this run is ending. It takes at most about 200 ms.
func (p *Pool) Leave() {
	p.parting.Lock()
	defer p.parting.Unlock()
	p.stopJoining()
	if err := p.serf.Leave(); err != nil {
		p.config.Logger.Debug("could not leave the gossip", "error", err)
	}
}

// Close stops gossiping; without a Leave first, the others see a failure. It
// returns after the last call of Notify has.
func (p *Pool) Close() error {
	p.parting.Lock()
	defer p.parting.Unlock()
	p.stopJoining()
	if err := p.serf.Shutdown(); err != nil {
		return fmt.Errorf("stopping gossip: %w", err)
	}
	p.tasks.Wait()
	return nil
}
