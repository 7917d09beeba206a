package election

import (
	"testing"
	"time"
)

// longLease outlasts the time that it takes to notice a silent node.
const longLease = 3 * time.Second

// leasedWorld returns a view of three in which node 1 holds a lease.
func leasedWorld(t *testing.T) *world {
	w := newWorld(t, 3)
	for _, h := range w.hosts {
		h.vote.ReadLease = longLease
	}
	w.start(1, 2, 3)
	w.until("node 1 to hold a lease", func() bool {
		w.host(1).elector.WantReadLease()
		return w.host(1).elector.ReadLeaseUntil() > w.now
	})
	return w
}

func TestOnlyANodeThatReadsHoldsALease(t *testing.T) {
	w := leasedWorld(t)
	if running := w.host(3).elector.granted.Running(w.now); len(running) != 1 || running[0].Holder.ID != 1 {
		t.Errorf("node 3 has granted %+v, want a lease to node 1 alone", running)
	}
	w.run(readLinger + longLease)
	if running := w.host(3).elector.granted.Running(w.now); len(running) > 0 || w.host(1).elector.ReadLeaseUntil() > w.now {
		t.Errorf("the leases %+v outlast the reads", running)
	}
}

// The first release granted every member a lease at each heartbeat, and stored its
// length as the view's Grace.
func TestTheLeasesOfAViewThatTheFirstReleaseStoredAreWaitedOut(t *testing.T) {
	const stored = 250 * time.Millisecond
	w := newWorld(t, 3)
	w.host(1).state.View.ReadLease, w.host(1).state.View.Grace = stored, stored // All share that view.
	for _, h := range w.hosts {
		h.vote.ReadLease = 40 * time.Millisecond
	}
	w.start(2, 3)
	if took := w.untilView(2, 3); took < stored {
		t.Errorf("the view began after %v, while node 1 could hold a lease of %v", took, stored)
	}
}

func TestViewWaitsOutLeaseOfOutsider(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"its granters remember it": func(*world) {},
		"its granters restart": func(w *world) {
			w.crash(2, 3)
			w.start(2, 3)
		},
		"its granters turn leases off, install that, and restart": func(w *world) {
			for _, h := range w.hosts[1:] {
				h.vote.ReadLease = 0
				h.elector.SetSettings(h.vote)
			}
			w.until("the install", func() bool { return w.host(2).state.View.ReadLease == 0 && w.host(3).state.View.ReadLease == 0 })
			w.crash(2, 3)
			w.start(2, 3)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := leasedWorld(t)
			w.cuts = []link{{1, 2}, {1, 3}}
			// Were node 1 paused now, it would trust its lease until then.
			leaseEnd := w.host(1).elector.ReadLeaseUntil()
			meanwhile(w)
			w.untilView(2, 3)
			if w.now < leaseEnd {
				t.Errorf("the view began with %v of node 1's lease left", leaseEnd.Since(w.now))
			}
		})
	}
}

func TestViewDoesNotWaitForLeaseThatWasGivenUp(t *testing.T) {
	w := leasedWorld(t)
	leaseEnd := w.host(1).elector.ReadLeaseUntil()
	w.host(1).elector.Leave()
	if until := w.host(1).elector.ReadLeaseUntil(); until > w.now {
		t.Errorf("node 1 has left, with %v of its lease", until.Since(w.now))
	}
	w.untilView(2, 3)
	if w.now >= leaseEnd {
		t.Error("the view waited for the lease of a node that had left")
	}
}
