package link

import (
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/link/names"
	"github.com/latchkey-kv/latchkey/internal/tests/fakedns"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = testkit.Must

var eventually = testkit.Eventually

// A node is a mesh whose handler checks the order of its calls, and notes them.
type node struct {
	*Mesh
	t *testing.T
	// silent turns off the heartbeats, which stand for those of the layer above.
	silent atomic.Bool
	dns    fakedns.Resolver
	// stall, while locked, holds up the handler and with it the link's reader.
	stall sync.Mutex

	mu      sync.Mutex
	cluster cluster.ID
	roster  cluster.Roster
	up      map[cluster.NodeID]*Conn
	ups     int
	frames  []string
	downs   []error
	fatal   error
}

func run(id cluster.NodeID, dir cluster.DirID, boot cluster.BootID) cluster.Member {
	return cluster.Member{Voter: cluster.Voter{ID: id, Dir: dir}, Boot: boot}
}

func start(t *testing.T, self cluster.Member, secrets ...string) *node {
	n := &node{t: t, up: map[cluster.NodeID]*Conn{}}
	var err error
	n.Mesh, err = Listen(Config{
		Self: self, Listen: "127.0.0.1:0", Secrets: secrets, Handler: n, Identity: n.identity,
		Rules: func() kv.Rules { return kv.OldRules },
		Names: names.NewBook(t.Context(), &n.dns),
		Serve: func(_ cluster.Member, w io.Writer) error { _, err := w.Write(snapshot); return err },
	})
	must(t, err)
	n.Start()
	t.Cleanup(func() {
		if err := n.Close(); err != nil || len(n.up) > 0 {
			t.Errorf("Close left %d links up, %v", len(n.up), err)
		}
	})
	return n
}

func (n *node) identity() (cluster.ID, cluster.Roster) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cluster, n.roster
}

func (n *node) join(id cluster.ID, voters ...cluster.Voter) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cluster, n.roster = id, cluster.Roster{Voters: voters}
}

// hear notes a call of the handler, before which link must be the one that is up.
func (n *node) hear(id cluster.NodeID, link *Conn, note func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.up[id] != link {
		n.t.Errorf("a call about node %d is out of order", id)
	}
	note()
}

func (n *node) Up(c *Conn) {
	n.hear(c.Peer().ID, nil, func() { n.up[c.Peer().ID] = c; n.ups++ })
	n.tasks.Go(func() {
		for c.live() && !n.silent.Load() {
			select {
			case <-c.life.Done():
			case <-time.After(maxSilence / 10):
				c.answersPing()
			}
		}
	})
}

func (n *node) Frame(c *Conn, frame []byte) {
	n.stall.Lock()
	defer n.stall.Unlock()
	n.hear(c.Peer().ID, c, func() { n.frames = append(n.frames, string(frame)) })
}

func (n *node) Down(c *Conn, err error) {
	n.hear(c.Peer().ID, c, func() { delete(n.up, c.Peer().ID); n.downs = append(n.downs, err) })
}

func (n *node) Fatal(err error) { n.hear(0, nil, func() { n.fatal = err }) }

func (n *node) find(other *node) { n.Discover(other.config.Self, other.Addr().String()) }

func (n *node) holds(condition func() bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return condition()
}

func (n *node) await(what string, condition func() bool) {
	n.t.Helper()
	eventually(n.t, what, func() bool { return n.holds(condition) })
}

func (n *node) awaitLink(other *node) (c *Conn) {
	n.t.Helper()
	peer := other.config.Self
	n.await("a link", func() bool { c = n.up[peer.ID]; return c != nil && c.Peer() == peer && c.live() })
	return c
}

func (n *node) awaitProblem(words string) {
	n.t.Helper()
	eventually(n.t, "the problem "+words, func() bool {
		return slices.ContainsFunc(n.Problems(), func(p string) bool { return strings.Contains(p, words) })
	})
}

// tell sends one frame to another node, and waits until it has arrived.
func (n *node) tell(other *node, text string) {
	n.t.Helper()
	n.awaitLink(other).Send([]byte(text))
	other.await("a frame", func() bool { return slices.Contains(other.frames, text) })
}

func (n *node) wantNoLinkEver() {
	n.t.Helper()
	if n.holds(func() bool { return n.ups > 0 }) {
		n.t.Error("a link came up")
	}
}
