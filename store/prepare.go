package store

import (
	"iter"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// defaultSlice is how much work is done between pauses. Looking at a record counts
	// one, and one more for each sliceUnitBytes that it has.
	defaultSlice   = 4096
	sliceUnitBytes = 512
	// removalWork is the further work of removing a record.
	removalWork = 4
	// maxReplacedBytes is how much updates copy to the past between pauses. One that is
	// small itself may replace a large value.
	maxReplacedBytes = defaultSlice * sliceUnitBytes
)

func workOf(e entry) int { return 1 + len(e)/sliceUnitBytes }

// A preparation is all the reading that an update with sweeps or a deferred part needs
// before it can be applied, which may be of any number of records. So it is a coroutine
// that pauses after each slice of work. It changes nothing, and may be dropped at any pause.
type preparation struct {
	state  *state
	update *kv.Update
	// base is the store's revision, on which the preparation rests.
	base   kv.Revision
	resume func() (struct{}, bool)
	stop   func()
	pause  func(struct{}) bool
	// stopped is set once the preparation is dropped. Its walks then end early.
	stopped bool

	outcome kv.Outcome
	// removed sums up what the sweeps remove, and fruitful lists those that remove anything.
	removed  tally
	fruitful []kv.Sweep
	census   census
}

// SetSlice sets about how many records one call of Prepare or Purge looks at.
func (s *Store) SetSlice(records int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slice = records
}

// Prepare does one slice of the reading that the next update needs, and reports whether
// Apply would now be quick. Between two calls the store may be read, cut and flushed.
func (s *Store) Prepare(u *kv.Update) (ready bool) {
	// This is the one goroutine that changes the store, and only it looks at preparations and pauses.
	if s.replacedBytes >= maxReplacedBytes {
		s.replacedBytes = 0
		return false
	}
	if len(u.Sweeps) == 0 && u.Deferred == nil && s.preparation == nil && addedQuota(u) == "" {
		return true
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err() != nil {
		return true
	}
	if p := s.preparation; p == nil || p.update != u || p.base != s.applied {
		s.dropPreparation()
		p = &preparation{state: &s.state, update: u, base: s.applied}
		p.resume, p.stop = iter.Pull(p.work)
		s.preparation = p
	}
	_, paused := s.preparation.resume()
	return !paused
}

func (s *state) dropPreparation() {
	if s.preparation != nil {
		s.preparation.stop()
		s.preparation = nil
	}
}

func (p *preparation) work(pause func(struct{}) bool) {
	s, u := p.state, p.update
	if s.judge(u) != kv.Applied {
		return
	}
	p.pause = pause
	records := s.reader()
	records.preparation = p
	if u.Deferred != nil {
		var err error
		p.outcome.Settled, p.outcome.Answer, err = command.Settle(u, records, s.tenants)
		if err != nil {
			s.damage.report("%v", err)
			return
		}
	}
	p.survey(u.Effective(p.outcome), records)
	p.census.take(u, records)
}

// survey finds what u's sweeps remove. It lists the keys for as long as one slice of
// work could remove them all.
func (p *preparation) survey(u *kv.Update, records *reader) {
	written := make(map[kv.Key]bool)
	for i := range u.Accesses {
		written[u.Accesses[i].Key] = u.Accesses[i].Effect != kv.Keep
	}
	work := 0
	for i, sweep := range u.Sweeps {
		earlier := u.Sweeps[:i].Meeting(sweep.Span)
		keysBefore := p.removed.keys
		for k, r := range records.live(sweep) {
			if written[k] || earlier.Cover(k, &r.Record) {
				continue
			}
			p.removed.count(k, &r, 1)
			p.census.sweep(p.state.tenants, k, &r.Record)
			work += workOf(r.entry)
			if work <= p.state.slice {
				p.outcome.Swept = append(p.outcome.Swept, k)
			}
		}
		if p.removed.keys > keysBefore {
			p.fruitful = append(p.fruitful, sweep)
		}
	}
	if work > p.state.slice {
		p.outcome.Swept, p.outcome.Unlisted = nil, int(p.removed.keys)
	}
	p.state.worked += removalWork * len(p.outcome.Swept)
}

func (p *preparation) dropped() bool { return p != nil && p.stopped }

// spend notes the work of looking at an entry. A nil preparation does nothing.
func (p *preparation) spend(e entry) {
	if p != nil {
		p.state.worked += workOf(e)
	}
}

// paced is layers.span with a pause after each slice of work, unless the preparation is nil.
// A flush may exchange the layers during a pause, so each slice seeks its place anew.
func (p *preparation) paced(l *layers, span kv.Span) iter.Seq2[kv.Key, entry] {
	if p == nil {
		return l.span(span)
	}
	return func(yield func(kv.Key, entry) bool) {
		for rest, tired := span, true; tired; {
			tired = false
			for k, e := range l.span(rest) {
				tired = p.state.worked >= p.state.slice
				if tired {
					rest.From, p.state.worked = k, 0
					break
				}
				p.spend(e)
				if !yield(k, e) {
					return
				}
			}
			if tired && !p.pause(struct{}{}) {
				tired, p.stopped = false, true
			}
		}
	}
}
