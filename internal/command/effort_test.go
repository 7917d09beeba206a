package command

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A crowd is a store of so many like records under any span, which counts those that it yields.
type crowd struct {
	size, yielded int
	value         []byte
}

func (c *crowd) Head(k kv.Key) kv.Record {
	whole := c.Record(k)
	return whole.Head()
}

func (c *crowd) Record(kv.Key) kv.Record { return kv.Record{Revision: 1, Version: 1, Value: c.value} }

func (c *crowd) Covered(s kv.Sweep) iter.Seq2[kv.Key, kv.Record] { return c.Heads(s.Span) }

func (c *crowd) Heads(span kv.Span) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		for i := 0; i < c.size && yield(span.From, c.Record("")); i++ {
			c.yielded++
		}
	}
}

// decide takes a transaction through its origin and, if it is deferred, through a node that applies it.
func (c *crowd) decide(t *testing.T, rules kv.Rules, txn *Txn) (Answer, *kv.Update) {
	t.Helper()
	write := Write{Command: txn}.WithKey("once")
	d := write.Decide(Env{Records: c, Revision: 2, Rules: rules, RoomBytes: 1 << 30})
	d.Update.Seal()
	if d.Update.Deferred == nil {
		return d.Answer, d.Update
	}
	settled, answer, err := Settle(d.Update, c, nil)
	if err == nil {
		err = d.Answer.Conclude(kv.Outcome{Settled: settled, Answer: answer})
	}
	if err != nil {
		t.Fatal(err)
	}
	return d.Answer, settled
}

func keepValues(keys int) (ops []Op) {
	for i := range keys {
		ops = append(ops, Op{Kind: Put, Key: fmt.Sprint(i), Leasing: Leasing{SameValue: true}})
	}
	return ops
}

func TestWhatAnUpdateCostsIsBounded(t *testing.T) {
	all := kv.Data.All()
	exist := func(n int) []Condition { return slices.Repeat([]Condition{{Span: all, Field: Version, Number: 1}}, n) }
	small, large := crowd{size: 100_000}, crowd{size: 1000, value: make([]byte, MaxValueBytes)}
	for name, c := range map[string]struct {
		store    crowd
		txn      Txn
		old, now Refusal
	}{
		"one comparison":            {small, Txn{If: exist(1)}, Accepted, Accepted},
		"many comparisons":          {small, Txn{If: exist(3), Else: []Op{del("k")}}, Accepted, TooMuchWork},
		"large values in a range":   {large, Txn{If: exist(1)}, Accepted, TooMuchWork},
		"a delete of any size":      {crowd{size: 3 * MaxSteps}, Txn{Then: []Op{{Kind: Delete, Span: all}}}, Accepted, Accepted},
		"a few kept values":         {large, Txn{Then: keepValues(3)}, Accepted, Accepted},
		"many kept values":          {large, Txn{Then: keepValues(12)}, NamesTooMuch, NamesTooMuch},
		"kept values, with a range": {large, Txn{Then: append(keepValues(12), Op{Kind: Delete, Span: kv.Data.Key("x").AsPrefix()})}, Accepted, NamesTooMuch},
	} {
		for rules, want := range map[kv.Rules]Refusal{kv.OldRules: c.old, kv.NewRules: c.now} {
			store := c.store
			answer, u := store.decide(t, rules, &c.txn)
			if answer.Refusal != want {
				t.Errorf("%s, under rules %d: refusal %d, want %d", name, rules, answer.Refusal, want)
			}
			if want != Accepted && (store.yielded > MaxSteps || len(u.Encoded()) > 1<<10) {
				t.Errorf("%s: the refusal took %d records and an update of %d bytes", name, store.yielded, len(u.Encoded()))
			}
		}
	}
}

func TestADeleteIsCountedOnlyIfItTakesEffect(t *testing.T) {
	store, everything := crowd{size: 1000}, Op{Kind: Delete, Span: kv.Data.All()}
	if answer, _ := store.decide(t, kv.NewRules, &Txn{Then: []Op{everything, {Kind: Abort}}}); answer.Refusal != Aborted || store.yielded > 1 {
		t.Errorf("refusal %d came after a walk of %d records", answer.Refusal, store.yielded)
	}
	if answer, _ := store.decide(t, kv.NewRules, &Txn{Then: []Op{everything}}); answer.Results[0].Count != store.size {
		t.Errorf("the delete counts %d keys", answer.Results[0].Count)
	}
}

func TestTheLargestUpdateFitsAFrame(t *testing.T) {
	const frameBytes, pushBytes = 16 << 20, 1 << 20
	txn := &Txn{Then: keepValues(maxLockedNames)}
	store := crowd{value: make([]byte, MaxWrittenBytes/len(txn.Then))}
	for i := range txn.Then {
		op := &txn.Then[i]
		op.Key = fmt.Sprintf("%0*d", MaxTxnBytes/len(txn.Then), i)
		op.Items = (i+1)*(len(op.Key)+len(store.value)+2*itemOverheadBytes) < MaxTxnBytes
	}
	answer, u := store.decide(t, kv.NewRules, txn)
	if size := len(u.Encoded()); answer.Refusal != Accepted || size < 3*MaxTxnBytes || size > frameBytes-pushBytes {
		t.Errorf("refusal %d, with an update of %d bytes", answer.Refusal, size)
	}
}

func TestAnExpiryOfLargeValuesLeavesSomeToTheNext(t *testing.T) {
	w, expire := newWorld(t), new(Expire)
	value := make([]byte, MaxValueBytes)
	for i := range MaxExpiries {
		k := kv.Data.Key(fmt.Sprint(i))
		w.records[k] = kv.Record{Revision: 1, TTL: 1, TimedAt: 1, Value: value}
		expire.Timers = append(expire.Timers, w.timer(k).Timers...)
	}
	for len(w.records) > 0 {
		before := len(w.records)
		w.do(expire)
		if ended := before - len(w.records); ended == 0 || (ended-1)*MaxValueBytes > MaxNamedBytes {
			t.Fatalf("a round ends %d keys", ended)
		}
	}
}
