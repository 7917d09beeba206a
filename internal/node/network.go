package node

import (
	"cmp"
	"errors"
	stdnet "net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/node/link"
	"github.com/latchkey-kv/latchkey/internal/node/link/names"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// network joins gossip and the links to the event loop.
type network struct {
	node     *Node
	mesh     *link.Mesh
	pool     *gossip.Pool
	identity atomic.Pointer[identity]
	// broken has the links whose further frames are to be ignored.
	broken sync.Map
	// outlets has the links that the replica knows of. Only the loop uses it.
	outlets   []*outlet
	directory directory
}

type identity struct {
	cluster cluster.ID
	view    *cluster.View
}

// An outlet gathers what one turn of the loop sends to one peer.
type outlet struct {
	to     cluster.NodeID
	conn   *link.Conn
	frames *wire.Encoder
}

func openNetwork(n *Node) (_ *network, err error) {
	config, net := n.config, &network{node: n}
	if err := net.directory.load(n.disk.dir); err != nil {
		n.log.Warn("the other nodes' etcd addresses are unknown until they are heard of", "file", directoryFile, "error", err)
	}
	book := names.NewBook(n.life, stdnet.DefaultResolver)
	net.mesh, err = link.Listen(link.Config{
		Self: n.self, NeverVotes: config.NeverVotes, Listen: config.PeerListen, Secrets: config.Secrets, Names: book, Logger: n.log, Handler: net,
		Serve: n.serveSnapshot, ServeTrace: n.serveTrace,
		Rules: func() kv.Rules { return n.disk.store.Usage().Rules },
		Identity: func() (cluster.ID, cluster.Roster) {
			id := net.identity.Load()
			return id.cluster, id.view.Roster
		},
	})
	if err != nil {
		return nil, err
	}
	net.pool, err = gossip.Listen(gossip.Config{
		Self: n.self, NeverVotes: config.NeverVotes, Listen: config.GossipListen, Advertise: config.GossipAdvertise,
		PeerAddr: cmp.Or(config.PeerAdvertise, net.mesh.Addr().String()), HTTPAddr: config.HTTPAddr, EtcdAddr: config.EtcdAddr,
		Join: config.Join, Secrets: config.Secrets, Names: book, Logger: n.log, Notify: net.onGossip,
		Cluster: func() cluster.ID { return net.identity.Load().cluster },
	})
	if err != nil {
		return nil, errors.Join(err, net.mesh.Close())
	}
	return net, nil
}

func (net *network) close() error { return errors.Join(net.mesh.Close(), net.pool.Close()) }

// publish tells gossip and the links which cluster this node belongs to.
func (net *network) publish(id cluster.ID, view *cluster.View) {
	if last := net.identity.Load(); last == nil || *last != (identity{id, view}) {
		net.identity.Store(&identity{id, view})
	}
}

func (net *network) onGossip(event gossip.Event) {
	n, peer := net.node, event.Peer.Member
	if event.Peer.NeverVotes && event.Kind != gossip.Reaped {
		n.care.noteFollower(peer.ID)
	}
	switch event.Kind {
	case gossip.Alive:
		if !n.config.NeverVotes || !event.Peer.NeverVotes { // Two followers have nothing to say to each other.
			net.mesh.Discover(peer, event.Peer.PeerAddr)
		}
		if err := net.directory.note(event.Peer); err != nil {
			n.log.Warn("a node's etcd address could not be saved", "peer", peer.ID, "error", err)
		}
	case gossip.Failed:
		n.inbox.post(input{call: func() { n.replica.Suspect(peer) }})
	case gossip.Left:
		net.mesh.Forget(peer)
		n.inbox.post(input{call: func() { n.replica.Departed(peer) }})
	case gossip.Reaped:
		net.mesh.Forget(peer)
	}
}

func (net *network) Up(conn *link.Conn) {
	net.node.inbox.post(input{call: func() {
		net.outlets = append(net.outlets, &outlet{to: conn.Peer().ID, conn: conn, frames: wire.NewEncoder(conn.Send)})
		net.node.tap.Up(conn.Peer().ID, trace.LinkID(conn.Serial()))
		net.node.replica.Connect(conn.Peer())
	}})
}

func (net *network) Frame(conn *link.Conn, frame []byte) {
	messages, err := wire.Decode(make([]wire.Message, 0, 4), frame)
	if err != nil {
		// The link must not go on, as if nothing had been lost.
		net.node.log.Error("a peer sent a malformed frame", "peer", conn.Peer().ID, "error", err)
		net.broken.Store(conn, struct{}{})
		conn.Close()
	}
	if _, broken := net.broken.Load(conn); !broken {
		net.node.deliver(input{from: conn.Peer().ID, messages: messages})
	}
}

func (net *network) Down(conn *link.Conn, _ error) {
	net.broken.Delete(conn)
	net.node.inbox.post(input{call: func() {
		net.outlets = slices.DeleteFunc(net.outlets, func(o *outlet) bool { return o.conn == conn })
		net.node.tap.Down(conn.Peer().ID)
		net.node.replica.Disconnect(conn.Peer().ID)
	}})
}

func (net *network) Fatal(err error) {
	net.node.inbox.post(input{call: func() { net.node.abort(err) }})
}

func (net *network) send(to cluster.NodeID, m wire.Message) {
	for _, o := range net.outlets {
		if o.to == to {
			o.frames.Append(m)
		}
	}
}

func (net *network) flush() {
	for _, o := range net.outlets {
		o.frames.Flush()
	}
}
