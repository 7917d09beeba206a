package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A session is all the state that lasts for one active view.
type session struct {
	view *cluster.View
	rank int
	// began is the last revision of the view's starting history.
	began kv.Revision
	// serves is false on a node that is entering or leaving the roster.
	serves bool
	order  order
	bulk   bulk
	locking

	// deciding holds the writes that have their stripes.
	deciding []*Write
	// unapplied is the size of this node's pending updates, and speculation what
	// they will write.
	unapplied   int
	speculation map[kv.Key]speculated
	foresight   foresight
	// confirming holds the writes that turned out to be reads.
	confirming []*Write
	// probeAfter is the heartbeat that waiting reads need a successor of, and
	// probed the last that was sent for their sake.
	probeAfter, probed cluster.Instant
}

// serving returns the active view's session if this node takes requests in it.
func (r *Replica) serving() *session {
	if s := r.session; s != nil && s.serves {
		return s
	}
	return nil
}

// electoralHost is the election.Host side of a Replica.
type electoralHost struct{ *Replica }

func (r electoralHost) Send(to cluster.NodeID, body wire.Body) { r.send(to, body) }

func (r electoralHost) Notify(event election.Event) { r.host.Elected(event) }

func (r electoralHost) Tail() []*kv.Update { return slices.Clone(r.tail) }

func (r electoralHost) Condition() election.Condition {
	trouble := r.diskTrouble()
	return election.Condition{
		Cluster: r.cluster, View: r.view, Promised: r.promised, Applied: r.applied,
		CaughtUp: r.catchUp.level(r.now), Restoring: r.catchUp.snapshotFrom != 0,
		DiskSlow: trouble >= diskSlow, DiskStalled: trouble >= diskStalled,
	}
}

func (r electoralHost) Promise(b cluster.Ballot) {
	r.promised = b.Epoch
	r.logPromise(func(wal.Seq) { r.elector.Promised(b) })
}

func (r electoralHost) Install(m *wire.Install, tail []*kv.Update) {
	r.catchUp.install = &installation{Install: m, tail: tail}
	r.finishInstall()
}

// finishInstall adopts the starting history of a view, once its base is applied.
func (r *Replica) finishInstall() {
	in := r.catchUp.install
	if in == nil || r.applied < in.Base {
		return
	}
	r.catchUp.install = nil
	r.cluster, r.view, r.tail = in.View.Cluster, in.View, slices.Clone(in.tail)
	r.logCheckpoint(func(wal.Seq) { r.elector.Installed(in.View.Ballot) })
}

func (r electoralHost) Activate(v *cluster.View) {
	for len(r.tail) > 0 && r.err == nil {
		r.applyNext()
	}
	r.lamport.Witness(r.applied.Time())
	// What this node sent and has not met by now, no node will ever apply.
	for _, w := range r.sent {
		w.state = parked
	}
	r.sent = nil
	r.gate.reset()

	s := &session{
		view: v, began: r.applied, rank: v.Rank(r.config.Self.ID), serves: slices.Contains(v.Roster.Voters, r.config.Self.Voter),
		speculation: make(map[kv.Key]speculated), probeAfter: cluster.LongAgo, probed: cluster.LongAgo,
		bulk: newBulk(),
	}
	s.order.init(len(v.Members))
	s.tenures = make(map[lockmgr.Stripe]*tenure)
	var err error
	s.strategy, err = r.config.NewStrategy(v.Strategy, lockmgr.Group{
		Self: lockmgr.Rank(s.rank), Size: len(v.Members), Clock: &r.lamport, Now: r.synchronizedTime, MaxDelay: v.MaxDelay,
	})
	if err != nil {
		r.fail(fmt.Errorf("view %d: %w; upgrade this node", v.Epoch, err))
	}
	if r.err != nil {
		return
	}
	if r.session = s; s.serves {
		r.gate.serving.Store(true)
		r.resumeWrites(s)
		r.resumeReads(s)
		r.reviewClaims()
	}
}

func (r electoralHost) End() {
	r.gate.close(r.now)
	if r.serving() != nil {
		r.unservedSince = r.now
	}
	r.session, r.catchUp.install = nil, nil
	r.parkWrites()
}

func (r *Replica) synchronizedTime() clock.Reading { return r.config.Clock.Read(time.Duration(r.now)) }
