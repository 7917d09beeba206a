package election

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

func TestWhichProposalsArePromised(t *testing.T) {
	for name, test := range map[string]struct {
		// inView puts node 1 in a healthy view with node 2.
		inView bool
		from   cluster.NodeID
		// above is added to the epoch that node 1 has promised.
		above    int
		promises bool
	}{
		"a higher epoch":                   {from: 3, above: 1, promises: true},
		"the promised epoch":               {from: 3},
		"a lower epoch":                    {from: 3, above: -1},
		"an outsider's, in a healthy view": {inView: true, from: 3, above: 1},
		"a member's, in a healthy view":    {inView: true, from: 2, above: 1, promises: true},
		"a member's old one, in a view":    {inView: true, from: 2, above: -1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3)
			// Nodes that are behind have links, but call no election of their own.
			w.host(2).state.CaughtUp, w.host(3).state.CaughtUp = test.inView, false
			w.start(1, 2, 3)
			w.run(ages)
			h := w.host(1)
			before, serving := h.state.Promised, h.serving
			if (serving != nil) != test.inView {
				t.Fatalf("node 1 begins in the view %+v", serving)
			}

			v := *h.state.View
			v.Ballot = cluster.Ballot{Epoch: cluster.Epoch(int(before) + test.above), Coordinator: test.from}
			v.Members = []cluster.Member{h.self, w.host(test.from).self}
			h.elector.Receive(test.from, wire.Message{Body: &wire.Propose{View: &v}})

			refusal, refused := h.said.(*wire.Refuse)
			switch {
			case test.promises:
				if refused || h.state.Promised != v.Epoch || h.serving != nil {
					t.Errorf("node 1 has promised %d and serves in %+v, want %d and no view", h.state.Promised, h.serving, v.Epoch)
				}
			case !refused || refusal.Promised != before:
				t.Errorf("node 1 said %#v, want a refusal that names epoch %d", h.said, before)
			case h.state.Promised != before || h.serving != serving:
				t.Errorf("node 1 refused, yet has promised %d and serves in %+v", h.state.Promised, h.serving)
			}
		})
	}
}
