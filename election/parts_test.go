package election

import (
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// viewOf returns a view of some of the nodes 1 to 3.
func viewOf(epoch cluster.Epoch, members ...cluster.NodeID) *cluster.View {
	v := &cluster.View{Roster: cluster.Roster{Voters: voters(1, 2, 3)}}
	for _, voter := range voters(members...) {
		v.Members, v.Ballot = append(v.Members, cluster.Member{Voter: voter}), cluster.Ballot{Epoch: epoch, Coordinator: voter.ID}
	}
	return v
}

func TestProposalWaitsForMembersAndThenForOutsidersLeases(t *testing.T) {
	p, ledger := newProposal(viewOf(6, 2, 3), pastEpoch), readlease.NewLedger(new(cluster.View), 0)
	want := func(holdout cluster.NodeID, start cluster.Instant) {
		t.Helper()
		if p.holdout() != holdout || p.startsAt(ledger) != start {
			t.Fatalf("it waits for node %d, until %d; want node %d, until %d", p.holdout(), p.startsAt(ledger), holdout, start)
		}
	}
	leases := []wire.ReadLease{{Holder: voters(1)[0], Epoch: pastEpoch, Left: 70}, {Holder: voters(3)[0], Epoch: pastEpoch, Left: 900}}
	p.onPromise(2, &wire.Promise{ReadLeases: leases}, nil, 100)
	want(3, cluster.Never)
	p.onPromise(3, new(wire.Promise), nil, 110)
	if install, _ := p.adopt(110); install.View.Grace != 60 {
		t.Errorf("the grace is %d, want the 60 that are left of node 1's lease", install.View.Grace)
	}
	p.onInstalled(3, nil, 110)
	want(2, cluster.Never)
	p.onInstalled(2, leases, 120)
	want(3, 190)
	p.onInstalled(2, nil, 130) // Node 1 has told it that it is out.
	want(3, cluster.LongAgo)
}

func TestStewardSettlesForFlawedPlanOnlyAfterDelay(t *testing.T) {
	rivalled := []Node{{cluster.Member{Voter: voters(1)[0]}, &wire.Status{Links: viewOf(6, 3).Members}}}
	s, flawed, due := steward{compromiseAt: cluster.Never}, &plan{flaws: 1, nodes: rivalled, basis: viewOf(6, 1, 2)}, cluster.Instant(compromiseDelay)
	s.consider(flawed, 0)
	s.consider(flawed, due-1)
	if s.accepts(flawed, due-1) || !s.accepts(new(plan), 0) || !s.accepts(flawed, due) {
		t.Errorf("it compromises at %d, want %d", s.compromiseAt, due)
	}
	s.consider(nil, due)
	if s.accepts(flawed, due) {
		t.Error("the wait did not start again when no plan was left")
	}
}

func TestStewardBacksOffWhileElectionsChangeNothing(t *testing.T) {
	v, s, now := viewOf(6, 2, 3), new(steward), cluster.Instant(0)
	v.Roster.Voters = voters(3) // So node 2 should go.
	for _, wait := range []time.Duration{200 * time.Millisecond, 400 * time.Millisecond} {
		if _, called := s.improve(v, nil, now); !called {
			t.Fatalf("it called no election at %d", now)
		}
		s.review(now, v, v)
		now = now.Add(wait)
		if _, called := s.improve(v, nil, now-1); called {
			t.Fatalf("it called again within %v", wait)
		}
	}
}

func TestSeatKeepsWhyTheElectionBegan(t *testing.T) {
	s, why := seat{served: new(cluster.View)}, cluster.Cause{Reason: cluster.Joining, Node: 1}
	v := viewOf(6, 2, 3)
	s.becomePromising(v, why, 0)
	s.becomeIdle(cluster.Cause{Reason: cluster.Refused, Node: 2})
	if s.hearOf(&wire.End{Ballot: v.Ballot}) || !s.hearOf(&wire.End{Ballot: viewOf(5, 1, 2).Ballot}) {
		t.Error("only the end of the other view should be news")
	}
	if want := (wire.End{Ballot: v.Ballot, Cause: why}); s.last != want {
		t.Errorf("the last end is %+v, want %+v", s.last, want)
	}
}

func TestWrongStatesPanic(t *testing.T) {
	// Node 1's disk changes behind its back, in the given phase.
	tamper := func(at phase, change func(*Condition)) func(*testing.T) {
		return func(t *testing.T) {
			w := newWorld(t, 3)
			w.start(1, 2, 3)
			w.until("the phase", func() bool { return w.host(1).elector.seat.phase == at })
			change(&w.host(1).state)
			w.untilView(1, 2, 3)
		}
	}
	for want, wrong := range map[string]func(*testing.T){
		"follows phase": func(*testing.T) { new(seat).becomeActive() },
		"after view 6": func(*testing.T) {
			(&seat{served: viewOf(6, 1, 2)}).becomePromising(viewOf(6, 2, 3), cluster.Cause{}, 0)
		},
		"no majority":         func(*testing.T) { newProposal(viewOf(6, 3), pastEpoch) },
		"revision 1 applied":  tamper(promised, func(c *Condition) { c.Applied++ }),
		"epoch 7 is promised": tamper(promised, func(c *Condition) { c.Promised++ }),
		"the view on disk":    tamper(installed, func(c *Condition) { c.View = viewOf(pastEpoch, 1, 2) }),
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got, _ := recover().(string); !strings.Contains(got, want) {
					t.Errorf("the panic is %q", got)
				}
			}()
			wrong(t)
		})
	}
}
