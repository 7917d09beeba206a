// Package node runs a replica for real. It gives it a disk, links, gossip, a
// clock and one event loop, and lets any goroutine make requests of it.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// Config is a node's settings, already checked.
type Config struct {
	ID      cluster.NodeID
	DataDir string
	// NeverVotes makes the node a follower for good.
	NeverVotes bool
	// An empty Advertise stands for the address that is bound.
	PeerListen, PeerAdvertise     string
	GossipListen, GossipAdvertise string
	// HTTPAddr is the host and port at which clients reach this node. EtcdAddr is
	// that for etcd's clients, if it serves them.
	HTTPAddr, EtcdAddr string
	Size               int
	Join               []string
	Secrets            []string
	Settings           cluster.Settings

	QuotaBytes   int64
	HistoryBytes int
	HistoryAge   time.Duration

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

const (
	// Larger flushes cost bbolt less for each key, and the node more memory.
	flushBytes   = 2 << 20
	flushRecords = 256
	// closeTimeout is how long Close waits for a stalled disk.
	closeTimeout = 5 * time.Second
)

// A Node is safe for concurrent use.
type Node struct {
	config  Config
	self    cluster.Member
	log     *slog.Logger
	started time.Time

	disk    *disk
	network *network
	hub     *watch.Hub
	gate    *replica.Gate
	metrics *metrics
	inbox   inbox
	care    caretaker

	// Only the loop uses these.
	loop      loop
	replica   *replica.Replica
	elections elections
	rosterLog rosterLog
	tap       trace.Tap
	// followed is the member that the log last named as this node's source.
	followed     cluster.NodeID
	leaving      bool
	warnedOfVoid time.Time

	// life ends when the node begins to close. The tasks end soon after.
	life    context.Context
	endLife context.CancelFunc
	tasks   sync.WaitGroup
	// stopped is closed when the loop has ended, because of err if that is set.
	stopped chan struct{}
	err     error
	close   func() error
}

// Start opens the data directory, binds the ports and starts the node. It does
// not wait for a view.
func Start(config Config) (_ *Node, err error) {
	n := &Node{config: config, log: config.Logger, started: time.Now(), stopped: make(chan struct{})}
	n.inbox.init()
	n.life, n.endLife = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	defer func() {
		if err != nil {
			n.endLife()
		}
	}()

	var recovery *durable.Recovery
	n.disk, recovery, err = openDisk(config)
	if err != nil {
		return nil, err
	}
	n.care.init(n.disk.dir)
	n.self = cluster.Member{Voter: cluster.Voter{ID: config.ID, Dir: n.disk.dir.ID()}, Boot: cluster.BootID(rand.Uint64())}
	n.network, err = openNetwork(n)
	if err != nil {
		return nil, errors.Join(err, n.disk.close())
	}
	now := n.now()
	n.hub, n.metrics, n.elections.since = watch.NewHub(n.disk.store), newMetrics(), time.Now()
	n.replica = replica.New(replica.Config{
		Config: election.Config{
			Self: n.self, Size: config.Size, NamesOthers: n.network.pool.NamesOthers(), Settings: config.Settings,
			NeverVotes: config.NeverVotes, Knows: kv.NewRules,
			Clock: clock.NewSynchronized(time.Duration(now), clock.Reading(time.Now().UnixNano())),
			Rand:  rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		},
		Limits: durable.Limits{
			HistoryBytes: config.HistoryBytes, HoldBytes: config.holdBytes(), FlushBytes: flushBytes, FlushRecords: flushRecords,
			HistoryAge: config.HistoryAge, HistoryRoom: func() int { return int(n.disk.historyRoom.Load()) },
		},
		SlowestPaced: slowestPaced,
		QuotaBytes:   config.QuotaBytes, Wall: time.Now, NewStrategy: lockmgr.New,
	}, host{n}, recovery, now)
	n.gate = n.replica.Gate()
	id, view := n.replica.Identity()
	n.rosterLog = rosterLog{log: n.log, voters: view.Roster.Voters}
	n.network.publish(id, view)
	if err := n.checkRole(view); err != nil {
		return nil, errors.Join(err, n.network.close(), n.disk.close())
	}
	if err := n.network.pool.Start(); err != nil {
		return nil, errors.Join(err, n.network.close(), n.disk.close())
	}
	n.metrics.register(n)

	n.tasks.Go(n.writeLog)
	n.tasks.Go(n.takeCare)
	n.tasks.Go(n.watchCare)
	n.tasks.Go(n.watchMajority)
	go n.run()
	n.network.mesh.Start()
	return n, nil
}

var errNoneToFollow = errors.New("node.role is follower, but cluster.join names no other node; give the gossip addresses of the cluster to follow")

// CheckJoin returns what Start would refuse in Config.Join, as far as that shows without a network.
func CheckJoin(join []string, neverVotes bool) error {
	if neverVotes && len(join) == 0 {
		return errNoneToFollow
	}
	return gossip.CheckJoin(join)
}

// checkRole refuses a follower that could not follow, or whose vote would be missed.
func (n *Node) checkRole(last *cluster.View) error {
	switch {
	case !n.config.NeverVotes:
		return nil
	case last.Epoch != 0:
		return fmt.Errorf("node.role is follower, but %s is a voter's directory; to make this node a follower, run "+
			"'latchkey member remove %d' and empty the directory", n.config.DataDir, n.config.ID)
	case !n.network.pool.NamesOthers():
		return errNoneToFollow
	}
	return nil
}

func (n *Node) now() cluster.Instant { return cluster.Instant(time.Since(n.started)) }

// Store returns the node's data, for reading only. See Sync.
func (n *Node) Store() *store.Store { return n.disk.store }

// Hub returns the source of the node's watchers.
func (n *Node) Hub() *watch.Hub { return n.hub }

// Cluster returns the cluster that the node belongs to, or zero. It never waits.
func (n *Node) Cluster() cluster.ID { return n.network.identity.Load().cluster }

// Done is closed once the node has stopped, by Close or by itself.
func (n *Node) Done() <-chan struct{} { return n.stopped }

// Close leaves the cluster, answers every request and closes the files. It
// returns the reason if the node had stopped by itself.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.call(n.leave) // First, since the others take gossip's goodbye for the lease's end.
	n.endLife()
	n.network.pool.Leave()

	closed := make(chan error, 1)
	go func() {
		<-n.stopped
		err := n.network.close()
		n.tasks.Wait()
		closed <- cmp.Or(n.err, errors.Join(err, n.disk.close()))
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return errors.New("the disk is stalled, so the data directory was left open; the next start recovers it")
	}
}

func (n *Node) leave() {
	n.leaving = true
	n.replica.Leave()
}

// abort stops the node, from the loop.
func (n *Node) abort(err error) {
	n.err = cmp.Or(n.err, err)
	n.leave()
}
