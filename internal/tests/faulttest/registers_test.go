//go:build linux

package faulttest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	registerKeys = 3
	// readTimeout is short so that a node which is frozen or cut off always has
	// fresh reads to get wrong.
	readTimeout = 300 * time.Millisecond
)

// registers reads, writes and swaps a few keys on every node, and checks that the
// history is linearizable. Each worker stays with its node through every fault.
type registers struct {
	consistencies []string
	calls         journal[call]
	written       atomic.Int64
}

func newRegisters() *registers { return &registers{consistencies: []string{"lease", "quorum"}} }

func (r *registers) start(l *load) {
	for _, n := range l.targets {
		for _, consistency := range r.consistencies {
			l.work(fmt.Sprintf("node %d %s read", n.ID, consistency), pace, func() bool {
				_, ok := r.read(l, n, anyRegister(), consistency)
				return ok
			})
		}
		l.work("put", pace, func() bool { return r.write(l, n, call{verb: put, key: anyRegister()}) })
		l.work("swap", pace, func() bool {
			key := anyRegister()
			old, ok := r.read(l, n, key, r.consistencies[0])
			return ok && old != "" && r.write(l, n, call{verb: swap, key: key, old: old})
		})
	}
}

func anyRegister() string { return fmt.Sprint("register/", rand.N(registerKeys)) }

func (r *registers) read(l *load, n *node, key, consistency string) (value string, ok bool) {
	req := request{method: "GET", path: "/v1/kv/" + key + "?consistency=" + consistency, timeout: readTimeout}
	began := l.now()
	switch a := req.send(n); {
	case !a.decided():
		return "", false
	case a.ok():
		value = a.body
	case a.status != http.StatusNotFound:
		l.unexpected(req, a)
	}
	r.calls.add(call{verb: get, key: key, value: value, began: began, ended: l.now()})
	return value, true
}

func (r *registers) write(l *load, n *node, c call) bool {
	c.value = fmt.Sprint(r.written.Add(1))
	req := request{method: "PUT", path: "/v1/kv/" + c.key, body: c.value}
	if c.verb == swap {
		req = request{method: "POST", path: "/v1/txn", body: fmt.Sprintf(
			`{"if": [{"key": %[1]q, "value": %[2]q}], "then": [{"op": "put", "key": %[1]q, "value": %[3]q}]}`, c.key, c.old, c.value)}
	}
	c.began = l.now()
	a := req.send(n)
	c.ended = l.now()
	switch {
	case a.notApplied():
		return false // It stays out of the history, so a read of its value is an error.
	case !a.decided():
		c.unknown = true
	case !a.ok():
		l.unexpected(req, a)
	case c.verb == swap:
		c.refused = !a.json().Succeeded
	}
	r.calls.add(c)
	return !c.unknown && !c.refused
}

func (r *registers) check(l *load) {
	key, info, result := checkLinearizable(r.calls.entries)
	if result == porcupine.Ok {
		l.t.Logf("%d calls are linearizable", len(r.calls.entries))
		return
	}
	picture, err := os.CreateTemp("", "history-*.html")
	must(l.t, err)
	defer picture.Close()
	must(l.t, porcupine.Visualize(register, info, picture))
	l.t.Errorf("the history of %s is not linearizable (%s); see %s", key, result, picture.Name())
}

// Stale reads are the one way to make the real binary break linearizability, and
// so to show that the workload and the checker would notice.
func TestCheckerCatchesStaleReadsOfCutOffNode(t *testing.T) {
	t.Parallel()
	lacking(t, noNetwork())
	c := startNetworkedCluster(t, nil)
	r := &registers{consistencies: []string{"stale"}}
	l := startLoad(c, r)
	isolation.inject(c, c.Node(1))
	c.waitView(c.Without(c.Node(1))...)
	l.waitProgress("put")
	l.waitProgress("put")
	for range 20 * registerKeys {
		l.waitProgress("node 1 stale read")
	}
	c.net.heal()
	l.halt()
	if _, _, result := checkLinearizable(r.calls.entries); result != porcupine.Illegal {
		t.Errorf("the checker says %s of stale reads", result)
	}
}
