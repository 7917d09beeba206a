//go:build linux

package conformance

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
)

// A request reads a key if it has no value. Otherwise it puts that, or swaps it for old.
type request struct {
	key, value string
	old        *string
}

// A result has what a read found, or whether a swap was made. A write's may be unknown.
type result struct {
	value            string
	swapped, unknown bool
}

var registers = porcupine.Model{
	Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
		byKey := make(map[string][]porcupine.Operation)
		for _, op := range all {
			key := op.Input.(request).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		switch in, out := input.(request), output.(result); {
		case in.value == "":
			return out.value == state, state
		case in.old == nil:
			return true, in.value
		case *in.old == state:
			return out.swapped || out.unknown, in.value
		default:
			return !out.swapped, state
		}
	},
}

func (r request) send(ctx context.Context, c *clientv3.Client) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	switch {
	case r.value == "":
		got, err := c.Get(ctx, r.key, clientv3.WithRange(r.key+[]string{"\x00", "~"}[rand.IntN(2)]))
		if err != nil || len(got.Kvs) == 0 {
			return result{}, err
		}
		return result{value: string(got.Kvs[0].Value)}, nil
	case r.old == nil:
		_, err := c.Put(ctx, r.key, r.value)
		return result{}, err
	}
	same := clientv3.Compare(clientv3.Value(r.key), "=", *r.old)
	if *r.old == "" {
		same = clientv3.Compare(clientv3.Version(r.key), "=", 0)
	} else if rand.IntN(2) == 0 { // This makes every node decide the transaction.
		same = same.WithRange(r.key + "~")
	}
	got, err := c.Txn(ctx).If(same).Then(clientv3.OpPut(r.key, r.value)).Commit()
	return result{swapped: err == nil && got.Succeeded}, err
}

// A history is what some callers have done, and how many answers each node has given.
type history struct {
	began time.Time

	mu       sync.Mutex
	ops      []porcupine.Operation
	answered map[int]int
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

// work moves on to new keys as it goes, which keeps each key's history short enough to check.
func (h *history) work(ctx context.Context, caller, node int, c *clientv3.Client) {
	var seen string
	for turn, pace := 0, time.Tick(5*time.Millisecond); ctx.Err() == nil; turn++ {
		<-pace
		r := request{key: fmt.Sprintf("register/%06d", time.Since(h.began)/(400*time.Millisecond))}
		if kind := rand.IntN(4); kind > 1 {
			r.value = fmt.Sprint(caller, "/", turn)
			r.old = []*string{nil, new(seen)}[kind-2]
		}
		op := porcupine.Operation{ClientId: caller, Input: r, Call: h.now()}
		out, err := r.send(ctx, c)
		op.Output, op.Return = out, h.now()
		if err != nil {
			op.Output, op.Return = result{unknown: true}, math.MaxInt64
		} else if r.value == "" {
			seen = out.value
		}
		h.add(op, node, err == nil)
	}
}

func (h *history) add(op porcupine.Operation, node int, answered bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answered {
		h.answered[node]++
	}
	if answered || op.Input.(request).value != "" {
		h.ops = append(h.ops, op)
	}
}

func (h *history) awaitAnswers(t *testing.T, nodes ...*localcluster.Node) {
	h.mu.Lock()
	clear(h.answered)
	h.mu.Unlock()
	eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if slices.ContainsFunc(nodes, func(n *localcluster.Node) bool { return h.answered[n.ID] < 60 }) {
			return fmt.Errorf("the nodes have given only %v answers", h.answered)
		}
		return nil
	})
}

func TestCallsAreLinearizableUnderFaults(t *testing.T) {
	type node = localcluster.Node
	for name, strike := range map[string]func(network *shaper.Network, victim, other *node) (mend func() error){
		"kill": func(_ *shaper.Network, victim, _ *node) func() error {
			victim.Kill()
			return victim.Start
		},
		"stop": func(_ *shaper.Network, victim, _ *node) func() error {
			must(t, victim.Stop())
			return victim.Start
		},
		"freeze": func(_ *shaper.Network, victim, _ *node) func() error {
			must(t, victim.Signal(syscall.SIGSTOP))
			return func() error { return victim.Signal(syscall.SIGCONT) }
		},
		"isolation": func(network *shaper.Network, victim, _ *node) func() error {
			network.Around(victim, shaper.Shape{Cut: true})
			return func() error { return nil }
		},
		"one-way loss": func(network *shaper.Network, victim, other *node) func() error {
			network.OneWay(other, victim, shaper.Shape{Cut: true})
			return func() error { return nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, h := layOut(t, nil), &history{began: time.Now(), answered: make(map[int]int)}
			network, err := shaper.Attach(c.Nodes, shaper.Shape{})
			must(t, err)
			defer network.Close()
			must(t, c.Start(bounded(t)))
			ctx, stop := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			defer callers.Wait()
			defer stop()
			for caller := range 6 {
				n := c.Nodes[caller%3]
				client := connect(t, n.Etcd)
				callers.Go(func() { h.work(ctx, caller, n.ID, client) })
			}
			for _, victim := range []*node{c.Node(3), c.Node(1)} {
				h.awaitAnswers(t, c.Nodes...)
				mend := strike(network, victim, c.Node(2))
				h.awaitAnswers(t, c.Without(victim)...)
				network.Heal()
				must(t, mend())
			}
			h.awaitAnswers(t, c.Nodes...)
			stop()
			callers.Wait()
			if verdict := porcupine.CheckOperationsTimeout(registers, h.ops, patience); verdict != porcupine.Ok {
				t.Errorf("%d calls are %s", len(h.ops), verdict)
			}
		})
	}
}

func TestTheModelRefusesAStaleRead(t *testing.T) {
	if porcupine.CheckOperations(registers, []porcupine.Operation{
		{Input: request{key: "k", value: "1"}, Output: result{}, Call: 1, Return: 2},
		{Input: request{key: "k"}, Output: result{}, Call: 3, Return: 4},
	}) {
		t.Error("a read misses an earlier put, and passes")
	}
}
