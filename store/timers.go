package store

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A timer is a running TTL. Each node sets its own, when it applies the update
// that starts the TTL.
type timer struct {
	kv.Timer
	ends kv.ServiceTime
}

func (t timer) before(u timer) bool { return t.ends < u.ends || t.ends == u.ends && t.Key < u.Key }

func (t *timer) code(c *codec.Coder) {
	codec.Uint(c, &t.TimedAt)
	codec.Int(c, &t.ends)
}

// timers holds the timers of each kind, in the order in which they end.
type timers [kv.TimerKinds]*btree.BTreeG[timer]

func newTimers() (ts timers) {
	for kind := range ts {
		ts[kind] = btree.NewBTreeGOptions(timer.before, btree.Options{NoLocks: true})
	}
	return ts
}

func (ts timers) start(t timer) { ts[t.Key.TimerKind()].Set(t) }

func (ts timers) count() (n int) {
	for _, ofKind := range ts {
		n += ofKind.Len()
	}
	return n
}

func timerKey(k kv.Key) kv.Key { return timerSpace.Key(string(k)) }

func (l *layers) decodeTimer(k kv.Key, e entry) timer {
	t := timer{Timer: kv.Timer{Key: k}}
	c := codec.Decoder(e.payload())
	t.code(&c)
	if c.End() != nil {
		l.damage.report("the timer of %.64q is malformed", k)
	}
	return t
}

func (l *layers) timer(k kv.Key) (timer, bool) {
	e, _ := l.get(timerKey(k))
	if e == nil {
		return timer{}, false
	}
	return l.decodeTimer(k, e), true
}

// retime stops the timer of k's old record, and starts that of its new one.
func (s *state) retime(k kv.Key, old, r *kv.Record, now kv.ServiceTime) {
	if old.TTL > 0 {
		t, _ := s.timer(k)
		s.timers[k.TimerKind()].Delete(t)
	}
	index := timerKey(k)
	var e entry
	if r.TTL > 0 {
		t := timer{Timer: kv.Timer{Key: k, TimedAt: r.TimedAt}, ends: now.Add(r.TTL)}
		s.timers.start(t)
		c := codec.Encoder(blankEntry(16))
		t.code(&c)
		e = entry(c.Buffer()).seal(index)
	}
	s.set(index, e)
}

func (r *reader) Ends(k kv.Key) (kv.ServiceTime, bool) {
	if t, ok := r.timer(k); ok && t.TimedAt <= r.at {
		return t.ends, true
	}
	return 0, false
}

// NextExpiry returns the time until the first running TTL of a kind ends,
// which is negative if it has.
func (s *Store) NextExpiry(kind kv.TimerKind) (time.Duration, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t, ok := s.timers[kind].Min()
	return time.Duration(t.ends - s.Clock()), ok
}

// Expired returns the first timers of a kind, up to limit, that ended at least
// age ago.
func (s *Store) Expired(kind kv.TimerKind, age time.Duration, limit int) (expired []kv.Timer) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.timers[kind].Scan(func(t timer) bool {
		if len(expired) == limit || t.ends.Add(age) > s.Clock() {
			return false
		}
		expired = append(expired, t.Timer)
		return true
	})
	return expired
}
