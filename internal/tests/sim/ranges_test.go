package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

func txnOf(ops ...command.Op) command.Write { return command.Write{Command: &command.Txn{Then: ops}} }

// gathering begins a transaction that takes its stripes even if it is wide, since it fetches a value.
func gathering() *command.Txn { return &command.Txn{Else: []command.Op{{Kind: command.Get, Key: "l"}}} }

func deleteAll(prefix string) command.Op {
	return command.Op{Kind: command.Delete, Span: kv.Data.Key(prefix).AsPrefix()}
}

func putMany(prefix string, keys int) command.Write {
	var ops []command.Op
	for i := range keys {
		ops = append(ops, put(fmt.Sprint(prefix, i), "v").Op)
	}
	return txnOf(ops...)
}

// expectWaits checks which reads on a node must wait while a write is pending there.
func (s script) expectWaits(w command.Write, waits map[string]bool) {
	p := s.n(1).process
	const leased = cluster.LongAgo - 1 // Any lease covers this moment.
	waiting := func(key string) bool { return !p.replica.Gate().Open(leased, replica.Named(key)) }
	pending := s.send(1, w)
	for p.replica.Gate().Open(leased, replica.Everything) {
		s.runFor(10 * time.Microsecond)
	}
	for key, want := range waits {
		if waiting(key) != want {
			s.failf("a read of %q waits: %t", key, !want)
		}
	}
	s.must(s.await(pending).err)
}

func TestAPendingRangeDelaysWhatItMightWriteAndNothingElse(t *testing.T) {
	play(t, 3, "central", func(s script) {
		token := s.do(1, command.Write{Command: &command.Acquire{Name: "lock", TTL: time.Hour}}).Holder.Token
		bound := put("bound", "")
		bound.Bind = true
		s.do(1, command.Write{Command: bound, Fence: command.Fence{Lock: "lock", Token: token}})
		s.do(1, command.Write{Command: put("free", "")})

		s.expectWaits(command.Write{Command: &command.Release{Name: "lock", Token: token}}, map[string]bool{"bound": true, "free": false, "absent": false})
		s.expectWaits(command.Write{Command: &command.DeletePrefix{Prefix: "a/"}}, map[string]bool{"a/1": true, "free": false})
		s.expectWaits(command.Write{Command: &command.Txn{
			If:   []command.Condition{{Span: kv.Data.Key("tested/").AsPrefix()}},
			Then: []command.Op{deleteAll("then/"), {Kind: command.Get, Key: "read"}},
			Else: []command.Op{deleteAll("else/"), put("put", "").Op},
		}}, map[string]bool{"then/1": true, "else/1": true, "put": true, "tested/1": false, "read": false, "free": false})
	})
}

func TestARangeDoesNotStarveUnderSteadyWritesToIt(t *testing.T) {
	play(t, 3, "ricart-agrawala", func(s script) {
		for range 6 {
			s.loop(func(done func()) {
				s.write(command.Write{Command: put(fmt.Sprint("busy/", s.rand.IntN(20)), "")}, func(command.Answer) { done() })
			})
		}
		for range 10 {
			s.runFor(10 * time.Millisecond)
			began := s.now
			answer := s.do(1, command.Write{Command: &command.Txn{
				If:   []command.Condition{{Span: kv.Data.Key("busy/").AsPrefix(), Is: command.Greater}},
				Then: []command.Op{deleteAll("busy/")},
			}})
			if !answer.Succeeded || answer.Results[0].Count == 0 || s.now-began > 20*time.Millisecond {
				s.failf("after %v the answer is %+v", s.now-began, answer)
			}
		}
	})
}

func TestTheWidestTransactionIsQuickUnderTheSlowestStrategy(t *testing.T) {
	play(t, 3, timedStrategy, func(s script) {
		began := s.now
		s.do(1, putMany("wide/", command.MaxTxnItems))
		if s.now-began > 100*time.Millisecond || s.value(1, "wide/1023") != "v" {
			s.failf("it took %v", s.now-began)
		}
	})
}

func TestALargeDeleteIsWholeThroughACrashInItsPurge(t *testing.T) {
	const keys = 1000
	play(t, 3, "central", func(s script) {
		s.do(1, putMany("large/", keys))
		filled := s.oracle.revision()
		for _, m := range s.machines {
			m.process.store.SetSlice(1)
		}
		s.expectViewChanges(0, func() {
			if answer := s.do(1, txnOf(deleteAll("large/"), put("large/7", "new").Op)); answer.Results[0].Count != keys {
				s.failf("the answer is %+v", answer)
			}
			s.do(2, increment("n"))
		})
		purging := func() bool { return s.n(3).process.store.Usage().Purging }
		s.expect("a purge under way", 0, purging)
		s.crash(s.n(3), reset)
		s.heal(s.machines)
		s.awaitPeace()
		s.expect("the purge has ended", 5*time.Second, func() bool { return !purging() })
		for _, at := range []kv.Revision{filled, s.oracle.revision()} {
			_, err := s.n(3).process.store.ReadAt(at, func(got kv.Content) { s.must(s.oracle.past.At(at).Check(got, kv.Data.All())) })
			s.must(err)
		}
	})
}

func TestSteadyWideTransactionsStarveNoWriteToTheirKeys(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.do(1, increment("wide/0"))
		for range 6 {
			s.loop(func(done func()) { s.write(putMany("wide/", 100), func(command.Answer) { done() }) })
		}
		for i := range 10 {
			s.runFor(10 * time.Millisecond)
			began, replies := s.now, []*reply(nil)
			for range 50 {
				replies = append(replies, s.send(1, []command.Write{{Command: put("wide/1", "")}, txnOf(put("wide/1", "").Op)}[i%2]))
			}
			for _, r := range replies {
				if s.await(r); r.err != nil || !r.Results[0].Existed || s.now-began > 20*time.Millisecond {
					s.failf("after %v the answer is %+v", s.now-began, r)
				}
			}
		}
	})
}

func TestSteadyWideTransactionsHoldUpNoExpiry(t *testing.T) {
	const ttl = 200 * time.Millisecond
	play(t, 3, "central", func(s script) {
		counter := put("count/0", "0")
		counter.TTL = ttl
		created := s.do(1, command.Write{Command: counter}).Revision
		var adds []command.Op // They leave the TTL running.
		for i := range 20 {
			adds = append(adds, command.Op{Kind: command.Add, Key: fmt.Sprint("count/", i), By: 1})
		}
		for i := range 24 {
			var again func()
			again = func() {
				s.attempt(s.machines[i%3].process, txnOf(adds...), time.Hour, func(command.Answer, error) { s.after(s.upTo(2*time.Millisecond), again) })
			}
			again()
		}
		s.expect("the first counter has ended", ttl+30*time.Millisecond, func() bool {
			r, _, err := s.n(1).process.store.Get(kv.Data.Key("count/0"))
			s.must(err)
			return r.Created != created
		})
		if !slices.ContainsFunc(s.oracle.history, func(f fact) bool { return f.Label.Expiry && f.Settled != nil }) {
			s.failf("no expiry was deferred")
		}
	})
}
