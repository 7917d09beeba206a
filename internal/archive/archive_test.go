package archive

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func withRig(t *testing.T, name string, seed uint64, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(newRig(t, seed, seed%2 == 0)) })
	})
}

func (r *rig) wantStretches(n int) []Stretch {
	r.Helper()
	testkit.Must(r, r.check())
	list := r.open().Stretches()
	if len(list) != n || list[n-1].To.Revision != r.store.Revision() {
		r.Fatalf("the archive has %v, want %d stretches up to %d", list, n, r.store.Revision())
	}
	return list
}

func TestEveryRevisionIsRestoredAsTheNaiveModelHasIt(t *testing.T) {
	for seed := range uint64(4) {
		withRig(t, fmt.Sprint("seed", seed), seed, func(r *rig) {
			r.config.Keep = 30 * time.Second // So that full backups are made and removed.
			members := []*member{r.start(true), r.start(false), r.start(false)}
			r.pass(time.Second)
			for range 80 {
				for _, m := range members { // None, one or several ship.
					m.leads.Store(m.leads.Load() != r.OneIn(8))
				}
				r.place.down.Store(r.OneIn(6))
				r.place.deaf.Store(r.OneIn(10))
				r.write(10)
			}
			r.place.down.Store(false)
			r.place.deaf.Store(false)
			members[0].leads.Store(true)
			r.pass(3 * lookRounds * interval / 2)
			kept, from := r.wantStretches(1)[0].From, r.open()
			if kept.Revision == 0 || time.Since(kept.Time) < r.config.Keep {
				r.Errorf("the archive begins at %v, %v ago", kept, time.Since(kept.Time))
			}
			for range 25 {
				i := r.IntN(len(r.past))
				want := r.past[i].Revision
				if err := r.restore(from, max(want-kv.Revision(r.IntN(2)), min(want, kept.Revision))); (err == nil) != (want >= kept.Revision) {
					r.Fatalf("the archive begins at %v, and a restore to %d gave %v", kept, want, err)
				}
				if got, err := from.RevisionAt(r.Context(), r.times[i]); want > kept.Revision && got != want {
					r.Fatalf("the time of revision %d is taken for %d, %v", want, got, err)
				}
			}
		})
	}
}

func TestTheShipper(t *testing.T) {
	withRig(t, "sends an update within its interval, and nothing while idle", 0, func(r *rig) {
		m := r.start(true)
		r.write(30)
		r.pass(interval)
		if s := m.Status(); s != (Status{Shipping: true, Revision: r.store.Revision()}) {
			r.Errorf("the status is %+v", s)
		}
		testkit.Must(r, r.restore(r.open(), testkit.Value(r.open().RevisionAt(r.Context(), r.times[0]))))
		r.pass(time.Minute)
		before := r.place.requests.Load()
		if r.pass(10 * time.Minute); r.place.requests.Load() != before {
			r.Errorf("it made %d requests", r.place.requests.Load()-before)
		}
	})
	withRig(t, "sends the rest as it closes", 0, func(r *rig) {
		m := r.start(true)
		r.pass(2 * interval)
		r.write(1)
		m.Close()
		r.wantStretches(1)
	})
	withRig(t, "reports an outage, and lists the gap if the history runs out", 0, func(r *rig) {
		m := r.start(true)
		r.write(30)
		r.place.down.Store(true)
		r.write(100)
		if s := m.Status(); s.Err == nil || s.Lag < 5*time.Second {
			r.Errorf("the status is %+v", s)
		}
		r.loseHistory()
		r.place.down.Store(false)
		r.write(30)
		r.pass(interval)
		list := r.wantStretches(2)
		testkit.Must(r, r.restore(r.open(), list[0].To.Revision))
		if err := r.restore(r.open(), list[0].To.Revision+1); err == nil || m.Status().Lag != 0 || m.Status().Err != nil {
			r.Errorf("a restore into the gap gave %v, and the status is %+v", err, m.Status())
		}
	})
	withRig(t, "begins anew in a place that was emptied", 0, func(r *rig) {
		r.start(true)
		r.write(30)
		clear(r.place.objects)
		r.write(30)
		r.pass(2 * lookRounds * interval)
		testkit.Must(r, r.restore(r.open(), r.store.Revision()))
	})
	withRig(t, "keeps the newest state for ever, and leaves another cluster's alone", 0, func(r *rig) {
		r.config.Keep = 4 * time.Second
		other := newRig(r.T, 1, false)
		other.id, other.place, other.config.Place = 2, r.place, r.place
		r.start(true)
		other.start(true)
		other.write(50)
		r.write(100)
		r.pass(time.Minute)
		if r.wantStretches(1); len(r.open().fulls) != 1 || other.wantStretches(1)[0].From.Revision > other.past[20].Revision {
			r.Errorf("the archives have %v and %v", r.open().fulls, other.open().Stretches())
		}
	})
}

func TestOnlyANewClustersArchiveHasWhatCameBeforeIt(t *testing.T) {
	for _, c := range []struct {
		name           string
		age, keep      time.Duration
		emptied, whole bool
	}{
		{name: "a new cluster", age: time.Second, keep: time.Hour, whole: true},
		{name: "a history that is older than keep", age: 2 * time.Hour, keep: time.Hour},
		{name: "one that is older than a short keep", age: 20 * time.Second, keep: 10 * time.Second},
		{name: "one that is younger", age: 10 * time.Minute, keep: time.Hour},
		{name: "a place that was emptied", age: 10 * time.Minute, keep: time.Hour, emptied: true},
	} {
		withRig(t, c.name, 1, func(r *rig) {
			r.config.Keep = c.keep
			m := r.start(c.emptied)
			r.write(10)
			r.pass(c.age)
			clear(r.place.objects)
			m.leads.Store(true)
			r.write(1)
			if r.pass(3 * interval); c.emptied {
				r.pass(2 * lookRounds * interval)
			}
			if from := r.wantStretches(1)[0].From; (from.Revision < r.past[9].Revision) != c.whole {
				r.Errorf("the archive begins at %v, and the earlier updates end at %d", from, r.past[9].Revision)
			}
		})
	}
}

func TestABadObjectIsNamed(t *testing.T) {
	for seed := range uint64(2) {
		withRig(t, fmt.Sprint("seed", seed), seed, func(r *rig) {
			m := r.start(true)
			r.write(25)
			m.Close()
			objects := r.place.objects
			names := slices.Sorted(maps.Keys(objects))
			for i, name := range names {
				good := objects[name]
				flipped := bytes.Clone(good)
				flipped[len(good)/2+r.IntN(len(good)/2)] ^= 1 << r.IntN(8)
				for what, bad := range map[string][]byte{
					"empty": {}, "cut": good[:r.IntN(len(good))], "a byte short": good[:len(good)-1], "flipped": flipped,
					"longer": append(bytes.Clone(good), 1, 2, 3, 4, 5), "another": objects[names[(i+1)%len(names)]], "missing": nil,
				} {
					objects[name] = bad
					want := name
					if bad == nil {
						delete(objects, name)
						want = name[:strings.LastIndex(name, "/")+min(i, 1)*34]
					}
					if bad == nil && i == len(names)-1 {
						continue
					}
					from := r.open()
					for _, err := range []error{r.check(), r.restore(from, from.Latest())} {
						if err == nil || !strings.Contains(err.Error(), want) {
							r.Errorf("with %s %s, the error is %v", name, what, err)
						}
					}
				}
				objects[name] = good
			}
			r.wantStretches(1)
		})
	}
}

func TestOnlyARecipientReads(t *testing.T) {
	withRig(t, "encrypted", 0, func(r *rig) {
		r.start(true)
		r.write(20)
		for want, keys := range map[string][]age.Identity{"with --identity": nil, "none of the keys": {testkit.Value(age.GenerateHybridIdentity())}} {
			if r.keys = keys; !strings.Contains(fmt.Sprint(r.check()), want) || len(r.open().Stretches()) != 1 {
				r.Errorf("the check gave %v, want %q", r.check(), want)
			}
		}
	})
}

func TestAReplayThatComesOutDifferentIsRefused(t *testing.T) {
	withRig(t, "two histories under one id", 1, func(r *rig) {
		other := newRig(r.T, 3, false)
		other.place, other.config.Place = r.place, r.place
		m := r.start(true)
		r.write(20)
		m.Close()
		other.write(100)
		other.start(true).Close()
		if err := r.check(); !strings.Contains(fmt.Sprint(err), "digest") {
			r.Errorf("the check gave %v", err)
		}
	})
}
