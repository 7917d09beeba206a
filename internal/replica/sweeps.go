package replica

import (
	"slices"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// pendingSweeps lists what received updates may delete without holding a stripe. The
// replica changes it, and any goroutine may read it: a list that has been published is
// only ever extended behind its end.
type pendingSweeps struct {
	list atomic.Pointer[[]pendingSweep]
}

type pendingSweep struct {
	kv.Sweep
	revision kv.Revision
}

func (p *pendingSweeps) load() []pendingSweep {
	if list := p.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (p *pendingSweeps) publish(list []pendingSweep) { p.list.Store(&list) }

// add notes u's sweeps, and those that any branch of its deferred part may come to have.
func (p *pendingSweeps) add(u *kv.Update) {
	if len(u.Sweeps) == 0 && u.Deferred == nil {
		return
	}
	list := p.load()
	for _, sweep := range u.Sweeps {
		list = append(list, pendingSweep{sweep, u.Revision})
	}
	if u.Deferred != nil {
		for _, span := range u.Deferred.Spans {
			list = append(list, pendingSweep{kv.Sweep{Span: span}, u.Revision})
		}
	}
	p.publish(list)
}

// reach drops the leading sweeps that have been applied. Any that it leaves hold nobody up.
func (p *pendingSweeps) reach(applied kv.Revision) {
	list := p.load()
	switch first := slices.IndexFunc(list, func(s pendingSweep) bool { return s.revision > applied }); {
	case first > 0:
		p.publish(list[first:])
	case first < 0 && list != nil:
		p.clear()
	}
}

func (p *pendingSweeps) clear() { p.list.Store(nil) }

// last returns the highest revision of those that may delete k. It asks mayOwn about
// the sweeps that stand for an owner's keys.
func (p *pendingSweeps) last(k kv.Key, mayOwn func(kv.Owner) bool) (last kv.Revision) {
	list := p.load()
	for i := len(list) - 1; i >= 0; i-- {
		if s := &list[i]; s.revision > last && s.Span.Has(k) && (!s.Owner.Exists() || mayOwn(s.Owner)) {
			last = s.revision
		}
	}
	return last
}
