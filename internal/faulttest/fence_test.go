//go:build linux

package faulttest

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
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
	grants     journal[grant]
	granted    atomic.Int64
	increments atomic.Int64
	fencedOff  atomic.Int64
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
	switch a := write.settle(nodes...); {
	case a.ok() && superseded:
		l.t.Errorf("token %d wrote after a higher one had been granted", g.token)
	case a.ok():
		f.increments.Add(1)
		return true
	case a.json().Code != "lock_lost":
		l.unexpected(write, a)
	case l.now()-g.asked < earliestExpiry:
		l.t.Errorf("token %d was lost within %v of asking for it, with a TTL of %v", g.token, l.now()-g.asked, shortTTL)
	case superseded:
		f.fencedOff.Add(1)
	}
	return false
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
	for i, a := range f.grants.entries {
		for j, b := range f.grants.entries {
			if i != j && a.token == b.token || a.given < b.asked && a.token > b.token {
				l.t.Fatalf("tokens did not rise from grant %+v to grant %+v", a, b)
			}
		}
	}
	if f.fencedOff.Load() == 0 {
		l.t.Error("no holder overslept, so the fence was never tried")
	}
	for _, n := range l.targets {
		l.checkValue(n, "fenced", fmt.Sprint(f.increments.Load()))
	}
	l.t.Logf("%d fenced increments; %d holders overslept and were refused", f.increments.Load(), f.fencedOff.Load())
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
			if life := l.now() - began; life < earliestExpiry {
				l.t.Errorf("%s was gone within %v, with a TTL of %v", path, life, shortTTL)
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
