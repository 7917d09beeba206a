package replica

import (
	"slices"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// ownerSlots is a prime, since tokens share their low bits.
const ownerSlots = 4093

// pendingSweeps has what received updates may delete without holding a stripe. The
// replica changes it, and any goroutine may read it.
type pendingSweeps struct {
	// list has the sweeps of spans. Once published, it is only ever extended behind its end.
	list atomic.Pointer[[]pendingSweep]
	// Those of owners come in thousands, when leases end together. So there is only the last
	// revision that sweeps any owner, and that for each hash slot of owners.
	anyOwner atomic.Uint64
	byOwner  [ownerSlots]atomic.Uint64
}

type pendingSweep struct {
	span     kv.Span
	revision kv.Revision
}

func (p *pendingSweeps) slot(o kv.Owner) *atomic.Uint64 {
	return &p.byOwner[(uint64(kv.StripeOf(o.Lock))+uint64(o.Token)+uint64(o.Lease))%ownerSlots]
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
		if sweep.Owner.Exists() {
			raise(p.slot(sweep.Owner), u.Revision)
			raise(&p.anyOwner, u.Revision)
		} else {
			list = append(list, pendingSweep{sweep.Span, u.Revision})
		}
	}
	if u.Deferred != nil {
		for _, span := range u.Deferred.Spans {
			list = append(list, pendingSweep{span, u.Revision})
		}
	}
	if len(list) > 0 {
		p.publish(list)
	}
}

// reach drops the leading sweeps that have been applied. Any that it leaves hold nobody up.
func (p *pendingSweeps) reach(applied kv.Revision) {
	list := p.load()
	switch first := slices.IndexFunc(list, func(s pendingSweep) bool { return s.revision > applied }); {
	case first > 0:
		p.publish(list[first:])
	case first < 0 && list != nil:
		p.list.Store(nil)
	}
	if last := p.ofAnyOwner(); last != 0 && last <= applied {
		p.anyOwner.Store(0)
	}
}

func (p *pendingSweeps) clear() {
	p.list.Store(nil)
	p.anyOwner.Store(0)
	for i := range p.byOwner {
		p.byOwner[i].Store(0)
	}
}

func (p *pendingSweeps) empty() bool { return p.load() == nil && p.ofAnyOwner() == 0 }

// ofSpans returns the last revision that may delete k with a span.
func (p *pendingSweeps) ofSpans(k kv.Key) (last kv.Revision) {
	for _, s := range slices.Backward(p.load()) {
		if s.revision > last && s.span.Has(k) {
			last = s.revision
		}
	}
	return last
}

// ofOwner returns the last revision that may delete o's keys.
func (p *pendingSweeps) ofOwner(o kv.Owner) kv.Revision {
	if !o.Exists() {
		return 0
	}
	return kv.Revision(p.slot(o).Load())
}

// ofAnyOwner is zero unless a sweep of an owner is pending.
func (p *pendingSweeps) ofAnyOwner() kv.Revision { return kv.Revision(p.anyOwner.Load()) }
