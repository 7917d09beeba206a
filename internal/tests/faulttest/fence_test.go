//go:build linux

package faulttest

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// shortTTL is the life of every lock and key that the workloads time.
	shortTTL = 200 * time.Millisecond
	// earliestExpiry allows for clocks that run 1% apart.
	earliestExpiry = shortTTL * 99 / 100
	// oversleepEvery is how many grants there are to one whose holder oversleeps.
	oversleepEvery = 4
)

// fence keeps a counter by plain read and fenced write, under a lock whose holders
// now and then sleep until it has passed to another.
type fence struct {
	grants    journal[grant]
	granted   atomic.Int64
	sums      journal[int64]
	fencedOff atomic.Int64
	// dozing is set while one holder oversleeps, so that another is left to succeed it.
	dozing atomic.Bool
}

type grant struct {
	token        uint64
	asked, given time.Duration
}

func (f *fence) start(l *load) {
	l.put(l.anyNode(), "fenced", "0")
	for i := range l.targets {
		l.work("fenced write", pace, func() bool { return f.increment(l, l.from(i)) })
	}
}

func (f *fence) increment(l *load, nodes []*node) bool {
	g, ok := f.acquire(l, nodes[0])
	if !ok {
		return false
	}
	defer request{method: "DELETE", path: fmt.Sprint("/v1/locks/fence?token=", g.token)}.send(nodes[0])

	read := request{method: "GET", path: "/v1/kv/fenced"}.send(nodes[0])
	count, err := strconv.Atoi(read.body)
	if !read.ok() || err != nil {
		return false
	}
	superseded := f.granted.Add(1)%oversleepEvery == 0 && f.oversleep(l, g)

	write := request{method: "PUT", path: fmt.Sprint("/v1/kv/fenced?lock=fence&token=", g.token), body: strconv.Itoa(count + 1)}
	a := write.settle(nodes...)
	if !a.ok() && a.json().Code != "lock_lost" {
		l.unexpected(write, a)
		return false
	}
	switch err := checkFencedWrite(fencedWrite{grant: g, superseded: superseded, accepted: a.ok(), answered: l.now()}); {
	case err != nil:
		l.t.Errorf("token %d: %v", g.token, err)
	case a.ok():
		f.sums.add(int64(count + 1))
		return true
	case superseded:
		f.fencedOff.Add(1)
	}
	return false
}

// A fencedWrite was either accepted, or refused because its lock was lost.
type fencedWrite struct {
	grant
	// superseded means that a higher token was granted before it was sent.
	superseded, accepted bool
	answered             time.Duration
}

func checkFencedWrite(w fencedWrite) error {
	switch {
	case !w.accepted:
		return checkLifetime(w.asked, w.answered)
	case w.superseded:
		return errNotFenced
	}
	return nil
}

func (f *fence) acquire(l *load, n *node) (g grant, ok bool) {
	req := request{method: "POST", path: fmt.Sprintf("/v1/locks/fence?ttl=%v&wait=500ms", shortTTL)}
	g.asked = l.now()
	a := req.send(n)
	if !a.ok() {
		if a.decided() && a.status != http.StatusConflict {
			l.unexpected(req, a)
		}
		return g, false
	}
	g.token, g.given = a.json().Token, l.now()
	f.grants.add(g)
	return g, true
}

// oversleep reports whether it lasted until a higher token had been granted.
func (f *fence) oversleep(l *load, g grant) bool {
	if !f.dozing.CompareAndSwap(false, true) {
		return false
	}
	defer f.dozing.Store(false)
	for ; l.running.Err() == nil && !l.t.Failed(); time.Sleep(pace) {
		if grants := f.grants.snapshot(); grants[len(grants)-1].token > g.token {
			return true
		}
	}
	return false
}

func (f *fence) check(l *load) {
	must(l.t, checkTokens(f.grants.entries))
	if f.fencedOff.Load() == 0 {
		l.t.Error("no holder overslept, so the fence was never tried")
	}
	for _, n := range l.targets {
		final := request{method: "GET", path: "/v1/kv/fenced"}.settle(n)
		if err := checkIncrements(f.sums.entries, final.body); err != nil {
			l.t.Errorf("the fenced counter on node %d: %v", n.ID, err)
		}
	}
	l.t.Logf("%d fenced increments; %d holders overslept and were refused", len(f.sums.entries), f.fencedOff.Load())
}

// checkTokens requires tokens to differ, and to rise between grants that do not overlap.
func checkTokens(grants []grant) error {
	for i, a := range grants {
		for j, b := range grants {
			if i != j && a.token == b.token || a.given < b.asked && a.token > b.token {
				return fmt.Errorf("%w from grant %+v to grant %+v", errTokenOrder, a, b)
			}
		}
	}
	return nil
}

func TestVerdictOnTokens(t *testing.T) {
	first := grant{token: 64, asked: 1, given: 3}
	for name, test := range map[string]struct {
		second grant
		want   error
	}{
		"a higher token later":       {grant{token: 96, asked: 4, given: 5}, nil},
		"a lower token meanwhile":    {grant{token: 32, asked: 2, given: 5}, nil},
		"a lower token later":        {grant{token: 32, asked: 4, given: 5}, errTokenOrder},
		"one token for two requests": {grant{token: 64, asked: 2, given: 5}, errTokenOrder},
	} {
		wantVerdict(t, name, checkTokens([]grant{test.second, first}), test.want)
	}
}

func TestVerdictOnFencedWrites(t *testing.T) {
	// The TTL may have begun at any time between asked and given.
	g := grant{asked: time.Second, given: time.Second + shortTTL/4}
	early, late := g.asked+shortTTL/2, g.asked+shortTTL
	for name, test := range map[string]struct {
		write fencedWrite
		want  error
	}{
		"the holder writes":              {fencedWrite{grant: g, accepted: true, answered: early}, nil},
		"a superseded holder is refused": {fencedWrite{grant: g, superseded: true, answered: late}, nil},
		"a superseded holder writes":     {fencedWrite{grant: g, superseded: true, accepted: true, answered: late}, errNotFenced},
		"a lock is lost within its TTL":  {fencedWrite{grant: g, answered: early}, errEarlyExpiry},
	} {
		wantVerdict(t, name, checkFencedWrite(test.write), test.want)
	}
}

// expiries puts keys with a TTL, and polls all nodes until each key is gone.
type expiries struct{ count atomic.Int64 }

func (e *expiries) start(l *load) {
	for _, n := range l.targets {
		l.work("TTL", pace, func() bool { return e.time(l, n) })
	}
}

func (e *expiries) time(l *load, n *node) bool {
	path := fmt.Sprint("/v1/kv/brief/", e.count.Add(1))
	began := l.now()
	if !(request{method: "PUT", path: fmt.Sprint(path, "?ttl=", shortTTL)}).send(n).ok() {
		return false
	}
	for ; l.running.Err() == nil && !l.t.Failed(); time.Sleep(2 * pace) {
		if (request{method: "GET", path: path, timeout: readTimeout}).send(l.anyNode()).status == http.StatusNotFound {
			if err := checkLifetime(began, l.now()); err != nil {
				l.t.Errorf("%s: %v", path, err)
			}
			return true
		}
	}
	return false
}

// check finds any key whose timer a fault has lost.
func (e *expiries) check(l *load) {
	eventually(l.t, func() error {
		if a := (request{method: "GET", path: "/v1/kv?prefix=brief/"}).send(l.anyNode()); !a.ok() || len(a.json().Items) > 0 {
			return fmt.Errorf("keys outlive their TTL: %v", a)
		}
		return nil
	})
}

// checkLifetime judges a key or a lock by when it was asked for, and when it was
// known to be gone.
func checkLifetime(asked, gone time.Duration) error {
	if life := gone - asked; life < earliestExpiry {
		return fmt.Errorf("%w: within %v, and not %v", errEarlyExpiry, life, shortTTL)
	}
	return nil
}

func TestVerdictOnLifetimes(t *testing.T) {
	const asked = time.Second
	for name, test := range map[string]struct {
		life time.Duration
		want error
	}{
		"prolonged by an election": {3 * shortTTL, nil},
		"1% short, through drift":  {shortTTL * 99 / 100, nil},
		"2% short":                 {shortTTL * 98 / 100, errEarlyExpiry},
	} {
		wantVerdict(t, name, checkLifetime(asked, asked+test.life), test.want)
	}
}
