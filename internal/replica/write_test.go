package replica

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

func TestASentWriteIsAnsweredOnceAndFollowedToItsEnd(t *testing.T) {
	var ws writes
	var errs []error
	sent := make([]*Write, 3)
	for i := range sent {
		sent[i] = &Write{Done: func(_ command.Answer, err error) { errs = append(errs, err) }}
		ws.add(sent[i], 0)
		ws.noteSent(sent[i], &kv.Update{Epoch: 1, Revision: kv.Revision(i + 1)}, command.Answer{}, 0)
	}
	ws.reply(sent[1], command.Answer{}, ErrOutcomeUnknown)
	if ws.takeSent(&kv.Update{Epoch: 2, Revision: 1}) != nil {
		t.Error("a later view's update with the same revision passes for this node's")
	}
	if ws.takeSent(&kv.Update{Epoch: 1, Revision: 2}) != sent[1] {
		t.Error("a write that has timed out is not followed")
	}
	ws.reply(sent[1], command.Answer{}, nil)
	ws.dropSent()
	if len(errs) != 1 || !errors.Is(errs[0], ErrOutcomeUnknown) || ws.oldest != sent[0] || ws.oldest.newer != sent[2] || sent[0].update != nil {
		t.Errorf("the answers are %v, and %d writes are left", errs, ws.count)
	}
}

// A loneTenant notes what the tenures of a view with one member tell it.
type loneTenant struct {
	entries []lockmgr.Stripe
	ready   []*Write
}

func (*loneTenant) sendLock(lockmgr.Send)            {}
func (*loneTenant) exited(lockmgr.Stripe)            {}
func (l *loneTenant) locked(w *Write, _ kv.Revision) { l.ready = append(l.ready, w) }

func (l *loneTenant) entered(s lockmgr.Stripe, _ time.Duration) kv.Revision {
	l.entries = append(l.entries, s)
	return 0
}

func TestATenureServesThoseThatWaitAndNoLaterOnes(t *testing.T) {
	strategy, err := lockmgr.New("central", lockmgr.Group{Size: 1})
	if err != nil {
		t.Fatal(err)
	}
	owner := new(loneTenant)
	ts := tenures{owner: owner, strategy: strategy, byStripe: make(map[lockmgr.Stripe]*tenure)}
	start := func() *Write {
		w := &Write{Write: command.Write{Command: &command.Renew{Name: "hot"}}}
		ts.prepare(w, kv.NewRules)
		ts.advance(w)
		return w
	}
	first, second := start(), start()
	ts.settle(0)
	late := start()
	ts.release(first)
	ts.settle(0)
	if !slices.Equal(owner.ready, []*Write{first, second}) {
		t.Errorf("%d writes share the first tenure", len(owner.ready))
	}
	ts.release(second)
	ts.settle(0)
	if len(owner.entries) != 2 || owner.ready[2] != late {
		t.Errorf("%d tenures serve %d writes", len(owner.entries), len(owner.ready))
	}
}
