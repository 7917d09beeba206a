package store

import (
	"bytes"
	"iter"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// tenants follows what tenants use, and implements command.Meters. The use of each
// quota has an entry in usedSpace, so that Open need not count the keys.
type tenants struct {
	// amended is the revision of the last change in kv.Tenants.
	amended  kv.Revision
	meters   btree.Map[string, *meter]
	unsaved  []*meter
	holdings map[command.Holdings]int
}

type meter struct {
	kv.Meter
	// unsaved is set while its entry is out of date.
	unsaved bool
}

// enclosing yields the meters of a key, innermost first. The last prefix at or below a key
// either encloses it, or shares with it a beginning that is as long as any that does.
func (t *tenants) enclosing(key string) iter.Seq[*meter] {
	return func(yield func(*meter) bool) {
		for rest := key; rest != "" && t.meters.Len() > 0; {
			var m *meter
			t.meters.Descend(rest, func(_ string, last *meter) bool { m = last; return false })
			if m == nil {
				return
			}
			shared := 0
			for shared < min(len(rest), len(m.Prefix)) && rest[shared] == m.Prefix[shared] {
				shared++
			}
			if rest = rest[:min(shared, len(m.Prefix)-1)]; shared == len(m.Prefix) && !yield(m) {
				return
			}
		}
	}
}

func (t *tenants) Enclosing(dst []kv.Meter, key string) []kv.Meter {
	for m := range t.enclosing(key) {
		dst = append(dst, m.Meter)
	}
	return dst
}

func (t *tenants) Holdings(h command.Holdings) int { return t.holdings[h] }

func (t *tenants) use(m *meter, growth kv.Amount) {
	if m.Used = m.Used.Plus(growth); !m.unsaved {
		m.unsaved, t.unsaved = true, append(t.unsaved, m)
	}
}

func (t *tenants) hold(k kv.Key, r *kv.Record, sign int) {
	if h, counts := command.HoldingOf(k, r); counts {
		if t.holdings[h] += sign; t.holdings[h] == 0 {
			delete(t.holdings, h)
		}
	}
}

// A census is what an update's preparation has counted for the meters.
type census struct {
	// swept is what its sweeps remove from each, and found what lies under the prefix of a new one.
	swept map[*meter]kv.Amount
	found kv.Amount
}

func (c *census) sweep(t *tenants, k kv.Key, r *kv.Record) {
	for m := range t.enclosing(k.Name()) {
		if c.swept == nil {
			c.swept = make(map[*meter]kv.Amount)
		}
		c.swept[m] = c.swept[m].Minus(r.Amount(k))
	}
}

// take counts the keys under the quota that u adds, if it adds one.
func (c *census) take(u *kv.Update, records *reader) {
	if prefix := addedQuota(u); prefix != "" {
		for k, r := range records.live(kv.Sweep{Span: kv.Data.Key(prefix).AsPrefix()}) {
			c.found = c.found.Plus(r.Amount(k))
		}
	}
}

func addedQuota(u *kv.Update) (prefix string) {
	if len(u.Accesses) > 0 { // Written keys come first.
		if a := &u.Accesses[0]; a.Effect == kv.Put && a.Read == 0 && a.Key.HasPrefix(kv.Quotas.Key("")) {
			_, prefix = a.Key.Kind()
		}
	}
	return prefix
}

// entomb takes from the meters what sweeps have removed without listing it.
func (t *tenants) entomb(c *census) {
	for m, growth := range c.swept {
		t.use(m, growth)
	}
}

// meter keeps tenants in step with a record that is written.
func (s *state) meter(k kv.Key, old, written *kv.Record, at kv.Revision) {
	t := s.tenants
	switch k.Space() {
	case kv.Data:
		for m := range t.enclosing(k.Name()) {
			t.use(m, written.Amount(k).Minus(old.Amount(k)))
		}
	case kv.Tenants:
		t.amended = at
		if kind, prefix := k.Kind(); kind == kv.Quotas {
			s.setQuota(prefix, kv.Decode[kv.Quota](*written))
		}
	default:
		t.hold(k, old, -1)
		t.hold(k, written, 1)
	}
}

func (s *state) setQuota(prefix string, quota *kv.Quota) {
	t := s.tenants
	switch m, known := t.meters.Get(prefix); {
	case quota == nil:
		t.meters.Delete(prefix)
		m.unsaved = false
		s.set(usedSpace.Key(prefix), nil)
	case known:
		m.Quota = *quota
	default:
		m = &meter{Meter: kv.Meter{Prefix: prefix, Quota: *quota}}
		t.meters.Set(prefix, m)
		t.use(m, s.preparation.census.found)
	}
}

func (t *tenants) save(to sink) {
	for _, m := range t.unsaved {
		if k, c := usedSpace.Key(m.Prefix), codec.Encoder(blankEntry(16)); m.unsaved {
			m.Used.Code(&c)
			to.set(k, entry(c.Buffer()).seal(k))
		}
		m.unsaved = false
	}
	t.unsaved = t.unsaved[:0]
}

func (s *state) loadTenants() {
	t := &tenants{amended: s.record(kv.TenancyKey).Revision, holdings: make(map[command.Holdings]int)}
	s.tenants = t
	for k, r := range s.reader().Range(kv.Quotas.Key("").AsPrefix()) {
		_, prefix := k.Kind()
		m := &meter{Meter: kv.Meter{Prefix: prefix, Quota: *kv.Decode[kv.Quota](r)}}
		e, _ := s.get(usedSpace.Key(prefix))
		if e == nil {
			s.damage.report("the use of the quota %.64q is missing", prefix)
			return
		}
		m.Used.Code(new(codec.Decoder(e.payload())))
		t.meters.Set(prefix, m)
	}
	for _, space := range [...]kv.Space{kv.Leases, kv.Locks, kv.Waiters} {
		for k, r := range s.reader().Range(space.All()) {
			t.hold(k, &r, 1)
		}
	}
}

// Meters is for the one goroutine that changes the store, until its next change.
func (s *Store) Meters() command.Meters { return s.tenants }

// Quotas returns the meters whose prefixes lie in a span, in their order.
func (s *Store) Quotas(span kv.Span) (meters []kv.Meter) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.tenants.meters.Ascend(span.From.Name(), func(prefix string, m *meter) bool {
		within := span.Has(kv.Data.Key(prefix))
		if within {
			meters = append(meters, m.Meter)
		}
		return within
	})
	return meters
}

// An Observer is shown the records of kv.Tenants that have changed, before any read can see
// the change. If all is set they are all that there are. It may keep them, and must not use the store.
type Observer func(records []kv.Item, all bool)

// Observe shows o the records of kv.Tenants, and from then on every change to them.
func (s *Store) Observe(o Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer = o
	s.showAll()
}

func (s *Store) showAll() {
	if s.observer == nil {
		return
	}
	var items []kv.Item
	for k, r := range s.reader().Range(kv.Tenants.All()) {
		r.Value = bytes.Clone(r.Value)
		items = append(items, kv.Item{Key: k, Record: r})
	}
	s.observer(items, true)
}

// show follows the applying of u.
func (s *Store) show(u *kv.Update) {
	if s.observer == nil || s.tenants.amended != u.Revision {
		return
	}
	var items []kv.Item
	for _, a := range u.Accesses {
		if a.Effect != kv.Keep {
			a.Record.Value = bytes.Clone(a.Record.Value)
			items = append(items, kv.Item{Key: a.Key, Record: a.Record})
		}
	}
	s.observer(items, false)
}
