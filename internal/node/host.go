package node

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// host is the replica.Host side of a Node. Its methods run on the loop.
type host struct{ *Node }

func (n host) Send(to cluster.NodeID, m wire.Message) {
	switch kind := m.Body.Kind(); {
	case kind == wire.KindLock:
		n.metrics.lockMessages.Inc()
	case kind.Electoral():
		n.elections.sent[kind]++
	}
	n.tap.Sent(to, m)
	n.network.send(to, m)
}

func (n host) Append(batch []byte) { n.disk.batches <- batch }

func (n host) Trim(keep wal.Seq) { n.tasks.Go(func() { n.trim(keep) }) }

func (n host) Flush(f *store.Flush) { n.tasks.Go(func() { n.flush(f) }) }

func (n host) Restore(from cluster.NodeID, above kv.Revision) {
	n.tasks.Go(func() { n.catchUp(from, above) })
}

func (n host) Elected(event election.Event) {
	n.tap.Elected(event)
	n.noteElection(event)
}

func (n host) Following(member cluster.NodeID) {
	if member != n.followed {
		n.log.Info(fmt.Sprintf("this node serves as a follower of node %d", member))
	}
	n.followed = member
	n.rosterLog.served()
}

func (n host) Applied(u *kv.Update, outcome kv.Outcome) {
	n.metrics.applied.Inc()
	n.tap.Applied(u, outcome)
	n.hub.Publish(u, outcome)
	if u.Erase != 0 {
		n.care.nudge()
	}
}

// voidWarningInterval spaces the warnings about void updates.
const voidWarningInterval = 10 * time.Second

func (n host) Voided(*kv.Update) {
	n.metrics.voided.Inc()
	if time.Since(n.warnedOfVoid) >= voidWarningInterval {
		n.warnedOfVoid = time.Now()
		_, view := n.replica.Identity()
		n.log.Warn("two nodes held one lock at once, so a write was decided again; no data is at risk. "+
			"Under synchronized-clocks, raise lock.max_delay to make this rarer", "strategy", view.Strategy, "max_delay", view.MaxDelay)
	}
}

func (n host) Entered(s lockmgr.Stripe, waited time.Duration) {
	n.tap.Entered(s)
	n.metrics.lockGrants.Inc()
	n.metrics.lockWait.Observe(waited.Seconds())
}

func (n host) Exited(s lockmgr.Stripe) { n.tap.Exited(s) }
