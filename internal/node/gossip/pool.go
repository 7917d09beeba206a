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
	"log"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node/link/names"
	"github.com/latchkey-kv/latchkey/internal/node/link/trouble"
)

// Config describes one node's part in the gossip.
type Config struct {
	Self cluster.Member
	// NeverVotes is set on a node that only follows.
	NeverVotes bool
	// Listen is the address to bind, for TCP and UDP. Advertise, if set, is
	// where others reach it. Either host may be a DNS name.
	Listen, Advertise string
	// These are passed on to the other nodes. An unspecified host stands for the
	// one that gossip advertises. EtcdAddr may be empty.
	PeerAddr, HTTPAddr, EtcdAddr string
	// Join lists gossip addresses. It may include this node's own.
	Join []string
	// Secrets encrypt the gossip. The first is used, and all are accepted.
	Secrets []string
	// Cluster returns the node's present cluster id, or zero. It is called from
	// any goroutine after Start, and must not block.
	Cluster func() cluster.ID
	// Names resolves Advertise and Join.
	Names  *names.Book
	Logger *slog.Logger
	// Notify hears of other runs, one call at a time. While it blocks, only the
	// latest event of each run is kept.
	Notify func(Event)
}

// A Pool is one node's membership in the gossip. Its methods are safe for
// concurrent use.
type Pool struct {
	config  Config
	own     endpoint
	seeds   []address // Config.Join, without this node.
	border  *border
	keyring *memberlist.Keyring
	serfLog *log.Logger
	trouble *trouble.Board
	// serf is nil until the pool has started and Config.Advertise has resolved.
	serf atomic.Pointer[serf.Serf]
	// changes counts events, so that an idle pool can tell that it is idle.
	changes atomic.Uint64
	// accusations counts the times that the others took this node for failed.
	accusations atomic.Uint64

	// life ends when the node leaves or closes. After that it seeks nobody.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// parting keeps serf's start, Leave, Close and a change of tags apart:
	// memberlist panics if they overlap.
	parting sync.Mutex
	// care is guarded by parting.
	care Care
}

// Listen binds the gossip port. Nothing is sent or answered before Start.
func Listen(config Config) (*Pool, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	seeds, err := parseSeeds(config.Join)
	if err != nil {
		return nil, err
	}
	keyring, err := newKeyring(config.Secrets)
	if err != nil {
		return nil, fmt.Errorf("cluster.secrets: %w", err)
	}
	p := &Pool{config: config, keyring: keyring, trouble: trouble.NewBoard(config.Logger)}
	p.serfLog = log.New(logAdapter{config.Logger, p.trouble, &p.accusations}, "", 0)
	if err := p.own.bind(config.Listen, p.serfLog); err != nil {
		return nil, fmt.Errorf("gossip.listen %q: %w; choose a free port on an address of this machine", config.Listen, err)
	}
	if err := p.own.advertise(config.Advertise); err != nil {
		p.own.unbind()
		return nil, fmt.Errorf("gossip.advertise %q: %w; set it to a host:port at which the other nodes reach this one", config.Advertise, err)
	}
	p.life, p.end = context.WithCancel(context.Background())
	_ = p.own.resolve(p.life, config.Names) // If this fails, Start keeps trying.
	p.seeds = slices.DeleteFunc(seeds, p.own.isNamed)
	p.border = &border{own: config.Cluster, open: !p.NamesOthers(), strangers: map[string]time.Time{}}
	return p, nil
}

// Start looks for the other nodes from now on. If Config.Advertise does not
// resolve yet, that begins once it does, and is listed as a problem meanwhile.
func (p *Pool) Start() error {
	if p.own.advertised.Load() != nil {
		return p.begin()
	}
	p.tasks.Go(p.awaitAdvertise)
	return nil
}

func (p *Pool) awaitAdvertise() {
	waiting, stop := context.WithCancel(p.life)
	defer stop()
	repeat(waiting, retryEvery, func() {
		err := p.own.resolve(waiting, p.config.Names)
		if err == nil {
			err = p.begin()
		}
		switch {
		case waiting.Err() != nil:
		case err != nil:
			p.trouble.Report("advertise", fmt.Sprintf(
				"this node waits for its gossip.advertise %v, and can find no other node until then: %v", p.own.advertiseName, err))
		default:
			p.trouble.Clear("advertise")
			p.config.Logger.Info("gossip.advertise has resolved", "address", p.Addr())
			stop()
		}
	})
}

// begin starts serf and the tasks around it, unless the pool has ended.
func (p *Pool) begin() error {
	p.parting.Lock()
	defer p.parting.Unlock()
	if err := p.life.Err(); err != nil {
		return err
	}
	events, own, advertised := make(chan serf.Event, eventBuffer), p.config.Cluster(), *p.own.advertised.Load()
	created, err := p.create(events, own)
	if err != nil {
		return err
	}
	p.serf.Store(created)
	p.tasks.Go(func() { p.relay(events, created.ShutdownCh()) })
	p.tasks.Go(func() { p.keepBorder(p.life, own) })
	p.tasks.Go(func() { p.recall(p.life) })
	p.tasks.Go(func() { p.checkReach(p.life, advertised) })
	for _, seed := range p.seeds {
		p.tasks.Go(func() { p.court(p.life, seed) })
	}
	if p.own.advertiseName.isName() {
		p.tasks.Go(func() { p.watchAdvertise(p.life, advertised) })
	}
	return nil
}

// members returns the runs that serf knows of, dead or alive, but for strangers.
func (p *Pool) members() []serf.Member {
	running := p.serf.Load()
	if running == nil {
		return nil
	}
	return slices.DeleteFunc(running.Members(), func(m serf.Member) bool { return p.border.isStranger(m.Name) })
}

// Peers returns the live runs, this one included, in id order.
func (p *Pool) Peers() []Peer {
	var peers []Peer
	for _, m := range p.members() {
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
func (p *Pool) Addr() string {
	if advertised := p.own.advertised.Load(); advertised != nil {
		return advertised.String()
	}
	return p.own.advertiseName.String()
}

// Problems describes, for an operator, what keeps nodes from gossiping now.
func (p *Pool) Problems() []string { return p.trouble.List() }

// NamesOthers reports whether Config.Join may name a node other than this one.
//
// It never asks DNS: a name that leads nowhere, or only here, may lead to other
// nodes a moment later, and a wrong "no" would let this node found a second
// cluster. A name is this node's own only if it is the one in Listen or
// Advertise, localhost, or the machine's host name.
func (p *Pool) NamesOthers() bool { return len(p.seeds) > 0 }

// Leave tells the others that this run is ending. It takes at most about 200 ms.
func (p *Pool) Leave() {
	p.parting.Lock()
	defer p.parting.Unlock()
	p.end()
	if running := p.serf.Load(); running != nil {
		if err := running.Leave(); err != nil {
			p.config.Logger.Debug("could not leave the gossip", "error", err)
		}
	}
}

// Close stops gossiping; without a Leave first, the others see a failure. It
// returns after the last call of Notify has.
func (p *Pool) Close() error {
	if err := p.shutDown(); err != nil {
		return fmt.Errorf("stopping gossip: %w", err)
	}
	p.tasks.Wait()
	return nil
}

func (p *Pool) shutDown() error {
	p.parting.Lock()
	defer p.parting.Unlock()
	p.end()
	if running := p.serf.Load(); running != nil {
		return running.Shutdown()
	}
	p.own.unbind()
	return nil
}
