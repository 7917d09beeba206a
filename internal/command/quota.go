package command

import (
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// MaxHoldings bounds the leases of one limited caller, and likewise its holds on locks
// together with its places in their queues.
const MaxHoldings = 50_000

// Meters tell how much tenants use. They follow from the replicated records alone.
type Meters interface {
	// Enclosing appends those of the quotas that a key falls under.
	Enclosing(dst []kv.Meter, key string) []kv.Meter
	// Holdings counts the records for which HoldingOf gives h.
	Holdings(h Holdings) int
}

// A Maker stands for the caller who has made a lease, or asked for a lock.
type Maker [16]byte

func (m *Maker) code(c *codec.Coder) { codec.Fixed(c, m[:]) }

// Holdings are the leases of one maker, or else its locks.
type Holdings struct {
	Maker  Maker
	Leases bool
}

// HoldingOf returns the holdings among which a record counts, if it does.
func HoldingOf(k kv.Key, r *kv.Record) (h Holdings, counts bool) {
	switch c := codec.Decoder(r.Value); k.Space() {
	case kv.Leases:
		h.Leases = true
		copy(h.Maker[:], r.Value)
	case kv.Locks:
		var lock head
		lock.code(&c)
		h.Maker = lock.sole.maker
	case kv.Waiters:
		if _, ok := ticketOf(k); ok {
			var e entry
			e.code(&c)
			h.Maker = e.maker
		}
	default:
	}
	return h, h.Maker != Maker{}
}

// maker returns who is to answer for a hold on a lock. Nobody does for a caller without limits.
func (d *draft) maker() Maker {
	if !d.limited() {
		return Maker{}
	}
	return d.caller.mark()
}

// hoards reports whether the caller has all the leases, or else all the locks, that it may.
func (d *draft) hoards(leases bool) bool {
	return d.limited() && d.Meters != nil && d.Meters.Holdings(Holdings{d.caller.mark(), leases}) >= MaxHoldings
}

// overQuota returns the answer for a draft whose net effect is to outgrow the quota of a prefix.
func (d *draft) overQuota() (Answer, bool) {
	if d.Meters == nil {
		return Answer{}, false
	}
	var meters []kv.Meter
	for i := range d.update.Accesses {
		if a := &d.update.Accesses[i]; a.Effect == kv.Put && a.Key.Space() == kv.Data {
			meters = d.Meters.Enclosing(meters, a.Key.Name())
		}
	}
	slices.SortFunc(meters, func(a, b kv.Meter) int { return strings.Compare(a.Prefix, b.Prefix) })
	for _, m := range slices.Compact(meters) {
		if d.outgrows(&m) {
			return Answer{Refusal: OverQuota, Results: []Result{{Value: []byte(m.Prefix)}}}, true
		}
	}
	return Answer{}, false
}

func (d *draft) outgrows(m *kv.Meter) bool {
	var growth kv.Amount
	for i := range d.update.Accesses {
		if a := &d.update.Accesses[i]; a.Effect != kv.Keep && a.Key.Space() == kv.Data && strings.HasPrefix(a.Key.Name(), m.Prefix) {
			growth = growth.Plus(a.Record.Amount(a.Key)).Minus(d.found[i].Amount(a.Key))
		}
	}
	// Only a settlement both puts and sweeps. It looks at no more swept keys than make up for its puts.
	for _, sweep := range d.update.Sweeps {
		if d.ranges == nil || !m.Refuses(growth) {
			break
		}
		for k, r := range d.ranges.Heads(sweep.Span.Within(kv.Data.Key(m.Prefix).AsPrefix())) {
			if _, counted := d.find(k); !counted {
				growth = growth.Minus(r.Amount(k))
			}
			if !m.Refuses(growth) {
				break
			}
		}
	}
	return m.Refuses(growth)
}
