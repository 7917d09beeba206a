package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// The oracle sees every node, and so knows the one true history.
type oracle struct {
	// rules are the latest under which any update has been made.
	rules   kv.Rules
	history []fact
	past    naive.Past
	// unmodelled is set by a script with too many keys for past, which copies them all at each update.
	unmodelled bool
	// next gives, for each revision, the place in history of its successor.
	next map[kv.Revision]int
	// unapplied has the updates that were sent and have not been applied.
	unapplied map[updateID]bool
	receipts  map[kv.RequestID]bool

	// latest is the active view with the highest epoch.
	latest       *cluster.View
	views        map[cluster.Epoch]*cluster.View
	proposed     []*cluster.View
	promised     map[cluster.Voter]cluster.Epoch
	holders      map[hold]cluster.NodeID
	lastElection time.Duration
	// lastBlame is when a fault last ended a view or a proposal.
	lastBlame time.Duration
}

// A fact is an update, as the first node to apply it did.
type fact struct {
	*kv.Update
	kv.Outcome
	digest kv.Digest
	at     time.Duration
}

type updateID struct {
	epoch    cluster.Epoch
	revision kv.Revision
}

func identify(u *kv.Update) updateID { return updateID{u.Epoch, u.Revision} }

type hold struct {
	epoch  cluster.Epoch
	stripe lockmgr.Stripe
}

func (o *oracle) init() {
	*o = oracle{
		next: map[kv.Revision]int{0: 0}, unapplied: map[updateID]bool{}, receipts: map[kv.RequestID]bool{},
		views: map[cluster.Epoch]*cluster.View{}, promised: map[cluster.Voter]cluster.Epoch{}, holders: map[hold]cluster.NodeID{},
	}
}

func (o *oracle) revision() kv.Revision {
	if len(o.history) == 0 {
		return 0
	}
	return o.history[len(o.history)-1].Revision
}

// resume checks a store that has come from a disk or a snapshot.
func (o *oracle) resume(p *process) {
	usage := p.store.Usage()
	p.applied = usage.Revision
	if i, ok := o.next[p.applied]; !ok || i > 0 && o.history[i-1].digest != usage.Digest {
		p.w.failf("one order: n%d resumes at revision %d with data that no node had there", p.id, p.applied)
	}
}

func (w *world) checkApplied(p *process, u *kv.Update, outcome kv.Outcome) {
	o := &w.oracle
	f, i := fact{u, outcome, p.store.Usage().Digest, w.now}, o.next[p.applied]
	p.applied = u.Revision
	if i == len(o.history) {
		w.checkFirstApply(p, f)
		return
	}
	if first := o.history[i]; identify(first.Update) != identify(u) || first.Verdict != f.Verdict || first.digest != f.digest {
		w.failf("one order: n%d applies update %v (verdict %d) where another node applied %v (verdict %d)",
			p.id, identify(u), f.Verdict, identify(first.Update), first.Verdict)
	}
}

func (w *world) checkFirstApply(p *process, f fact) {
	o := &w.oracle
	f.Outcome = w.model(f.Update, f.Outcome)
	o.history = append(o.history, f)
	o.next[f.Revision] = len(o.history)
	delete(o.unapplied, identify(f.Update))

	if p.view == nil {
		w.failf("one order: n%d is the first to apply update %d, outside a view", p.id, f.Revision)
	}
	w.checkRules(p, f.Update)
	stored := func(v cluster.Voter) bool { return !w.intact(v) || w.machines[v.ID-1].disk.holds(f.Update) }
	if !bothMajorities(p.view.Roster, stored) {
		w.failf("durability: n%d applies update %d before a majority of %s has it on disk", p.id, f.Revision, describe(p.view.Roster))
	}
	if f.Verdict == kv.Applied {
		if f.Receipt.Exists() && o.receipts[f.Receipt.ID] {
			w.failf("idempotency: update %d applies a keyed write a second time", f.Revision)
		}
		o.receipts[f.Receipt.ID] = true
		w.checkReaders(f)
		w.checkExpiries(f)
		w.checkTurns(p, f)
	}
	for path, taken := range map[Path]bool{
		pathAdopted: f.Epoch != p.view.Epoch, pathJointWrite: f.Epoch == p.view.Epoch && p.view.Roster.Joint(),
		pathVoid: f.Verdict == kv.Void, pathDuplicate: f.Verdict == kv.Duplicate, pathSweep: len(f.Swept) > 0,
	} {
		if taken {
			w.paths[path]++
		}
	}
	w.spring(firstApply, p.machine, p.machine)
}

// checkReaders looks for a node that would now answer a lease read without an
// update that another node can already show. No client need happen to ask.
func (w *world) checkReaders(f fact) {
	for _, c := range f.Event(f.Outcome).Changes {
		for _, m := range w.machines {
			p := m.process
			if p != nil && !p.lostTime && p.applied < f.Revision && p.replica.Gate().WouldOpen(p.clock(), replica.Named(c.Key)) {
				w.failf("linearizability: n%d would read %q without update %d, which has been applied", p.id, c.Key, f.Revision)
			}
		}
	}
}

// checkOrigin allows for a frame that leaves in the middle of a turn. From then
// on the others may apply its update, whatever becomes of the origin's loop.
func (w *world) checkOrigin(p *process, u *kv.Update) {
	for _, a := range u.Accesses {
		if a.Effect != kv.Keep && p.replica.Gate().WouldOpen(p.clock(), replica.Named(a.Key.Stem())) {
			w.failf("linearizability: n%d sends update %d before its own readers wait for it", p.id, u.Revision)
		}
	}
}

// checkPromise holds a node to its word, across restarts.
func (w *world) checkPromise(p *process, m *wire.Promise) {
	if last := w.oracle.promised[p.self.Voter]; m.Ballot.Epoch <= last {
		w.failf("promises: n%d promises epoch %d after epoch %d", p.id, m.Ballot.Epoch, last)
	}
	w.oracle.promised[p.self.Voter] = m.Ballot.Epoch
}

func (w *world) checkView(p *process, v *cluster.View) {
	o := &w.oracle
	if known := o.views[v.Epoch]; known != nil {
		if known.Ballot != v.Ballot || !slices.Equal(known.Members, v.Members) {
			w.failf("views: epoch %d has the members %v and the members %v", v.Epoch, known.IDs(), v.IDs())
		}
		return
	}
	member := func(voter cluster.Voter) bool {
		return slices.ContainsFunc(v.Members, func(m cluster.Member) bool { return m.Voter == voter })
	}
	switch {
	case v.Coordinator != v.Members[len(v.Members)-1].ID:
		w.failf("views: n%d coordinates the members %v", v.Coordinator, v.IDs())
	case !bothMajorities(v.Roster, member):
		w.failf("views: the members %v are no majority of %s", v.IDs(), describe(v.Roster))
	case o.latest != nil && o.latest.Cluster != v.Cluster:
		w.failf("views: view %d founds a second cluster", v.Epoch)
	}
	o.views[v.Epoch] = v
	if o.latest == nil || v.Epoch > o.latest.Epoch {
		o.latest = v
	}
	if v.Roster.Joint() {
		w.spring(jointView, p.machine, pick(w.rand, w.machines...))
	}
}

// bothMajorities does not trust Roster.Majority, which it is there to check.
func bothMajorities(r cluster.Roster, agrees func(cluster.Voter) bool) bool {
	for _, voters := range [][]cluster.Voter{r.Voters, r.Next} {
		lead := 0
		for _, v := range voters {
			lead--
			if agrees(v) {
				lead += 2
			}
		}
		if len(voters) > 0 && lead <= 0 {
			return false
		}
	}
	return true
}

func describe(r cluster.Roster) string {
	if r.Joint() {
		return fmt.Sprintf("%v and %v", r.IDs(), cluster.Roster{Voters: r.Next}.IDs())
	}
	return fmt.Sprint(r.IDs())
}

func (w *world) checkEntry(p *process, s lockmgr.Stripe) {
	h := hold{p.view.Epoch, s}
	if other := w.oracle.holders[h]; other != 0 && w.excludes(p.view) {
		w.failf("mutual exclusion: n%d and n%d both hold stripe %d under %s", other, p.id, s, p.view.Strategy)
	}
	w.oracle.holders[h] = p.id
}
