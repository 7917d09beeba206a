package lockmgr

import "slices"

// tokenRing passes each stripe's token round the members in rank order. A member
// that gets a token may enter once, and must then pass it on. A token therefore
// makes 0 to N hops between a request and its grant.
//
// Thousands of tokens cannot each be a message, so all the free ones travel as
// a single convoy. At each stop the member takes off the tokens that it awaits,
// puts back those that it has finished with, and sends the convoy on.
//
// Nor should the convoy circle an idle group. A member that takes or returns a
// token becomes its home, and the convoy rests when it gets home from a lap in
// which nobody else did. A member that needs it then sends a WANT to the home
// that it last saw. No wake-up is lost: either someone has used the convoy
// since, and that new lap passes every member, or it is at that home or on its
// way there.
type tokenRing struct {
	Group
	// awaited is the stripes asked for and not yet granted.
	awaited stripeSet
	// finished is the released tokens that wait here for the convoy.
	finished stripeSet
	// missing is the tokens not aboard. It is current while the convoy is here.
	missing stripeSet

	// home is the convoy's home when it was last here.
	home Rank
	// resting is set while the convoy is here.
	resting bool
	// called is set once this member has sent a WANT since the convoy's last
	// visit. One is enough for any number of stripes.
	called bool
	// wanted is set if a WANT has come here ahead of the convoy.
	wanted bool

	// scratch is reused to list the missing tokens.
	scratch []Stripe
}

func newTokenRing(g Group) Strategy {
	return &tokenRing{Group: g, home: g.coordinator(), resting: g.Self == g.coordinator()}
}

func (t *tokenRing) Acquire(s Stripe, out *Effects) {
	t.awaited.add(s)
	if t.resting {
		t.take(s, out)
	} else {
		t.call(out)
	}
}

func (t *tokenRing) Release(s Stripe, out *Effects) {
	if t.resting {
		t.missing.remove(s)
		t.beginLap(out)
		return
	}
	t.finished.add(s)
	t.call(out)
}

func (t *tokenRing) Receive(_ Rank, m Message, out *Effects) {
	switch m.Kind {
	case KindConvoy:
		t.onConvoy(m.Convoy, out)
	case KindWant:
		t.onWant(out)
	default: // Not part of this algorithm.
	}
}

func (t *tokenRing) onConvoy(convoy *Convoy, out *Effects) {
	t.missing = stripeSet{}
	for _, s := range convoy.Missing {
		t.missing.add(s)
	}
	// Take before putting back, so that a token used here goes all the way round
	// before it is used here again.
	took, returned := false, false
	for s := range t.awaited.all() {
		took = t.take(s, out) || took
	}
	for s := range t.finished.all() {
		t.finished.remove(s)
		t.missing.remove(s)
		returned = true
	}

	atHome := convoy.Home == t.Self
	switch {
	case returned, atHome && t.wanted:
		t.beginLap(out)
	case atHome:
		t.resting = true
	case took:
		t.beginLap(out) // So that it rests here, ready for the release.
	default:
		t.forward(convoy, out)
	}
}

func (t *tokenRing) onWant(out *Effects) {
	if t.resting {
		t.beginLap(out)
	} else {
		t.wanted = true
	}
}

// take grants an awaited stripe if its token is aboard. If it is not, nothing
// need be done: its return will begin a lap.
func (t *tokenRing) take(s Stripe, out *Effects) bool {
	if t.missing.has(s) {
		return false
	}
	t.missing.add(s)
	t.awaited.remove(s)
	out.grant(s)
	return true
}

// call makes sure that the convoy comes here again. It returns home unasked.
func (t *tokenRing) call(out *Effects) {
	if t.home != t.Self && !t.called {
		t.called = true
		out.send(t.home, Message{Kind: KindWant})
	}
}

// beginLap makes this member the convoy's home, and sends it past all the others.
func (t *tokenRing) beginLap(out *Effects) {
	if t.Size == 1 {
		return
	}
	t.scratch = slices.AppendSeq(t.scratch[:0], t.missing.all())
	t.forward(&Convoy{Home: t.Self, Missing: append([]Stripe(nil), t.scratch...)}, out)
}

func (t *tokenRing) forward(convoy *Convoy, out *Effects) {
	t.home, t.resting, t.called, t.wanted = convoy.Home, false, false, false
	out.send(t.after(1), Message{Kind: KindConvoy, Convoy: convoy})
}
