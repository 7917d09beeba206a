package command

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func put(key, value string) Op     { return Op{Kind: Put, Key: key, Value: []byte(value)} }
func plus(key string, by int64) Op { return Op{Kind: Add, Key: key, By: by} }
func get(key string) Op            { return Op{Kind: Get, Key: key} }
func del(key string) Op            { return Op{Kind: Delete, Key: key} }
func (w *world) run(op Op) Answer  { return w.do(&Single{Op: op}) }
func one(r kv.Revision) *Revisions { return &Revisions{List: []kv.Revision{r}} }

func (w *world) hold(name string) Fence {
	a := Acquire{Name: name, TTL: time.Second}.Begin(new(Write), Attempt{member(1), uint64(w.revision)})
	return Fence{name, w.do(a).Holder.Token}
}

func TestAWritesCostCountsWhatItsUpdateMayCarry(t *testing.T) {
	w := newWorld(t)
	w.run(put("old", "12345"))
	cost := func(write Write) Cost { return write.Cost(w) }
	w.equal(cost(Write{Command: &Single{Op: Op{Kind: Put, Key: "key", Value: []byte("value"), TTL: time.Second}}}), Cost{Bytes: 8, Records: 1, Timers: 1})
	txn := Write{Command: &Txn{If: []Condition{{Key: "if"}}, Then: []Op{put("key", "value")}, Else: []Op{get("old")}}}
	w.equal(cost(txn), Cost{Bytes: 13, Records: 3})
	w.equal(cost(txn.WithKey("k")), Cost{Bytes: 18, Records: 3})
}

func TestPutAndDelete(t *testing.T) {
	w := newWorld(t)
	w.equal(w.run(put("a", "1")).Results, []Result{{Revision: 1}})
	w.equal(w.run(put("a", "")).Results, []Result{{Existed: true, Revision: 2}})
	w.equal(w.data(), map[string]string{"a": ""})
	w.equal(w.run(del("a")).Results, []Result{{Existed: true}})
	w.equal(w.run(del("a")).Results, []Result{{}})
	w.equal(w.last.Writes, false)

	w.do(&Txn{Then: []Op{put("a", ""), put("a/1", ""), put("a/2", ""), put("b", "")}})
	w.do(&DeletePrefix{"a/"})
	w.equal(w.data(), map[string]string{"a": "", "b": ""})
}

func TestConditions(t *testing.T) {
	anyRevision := &Revisions{Any: true}
	for _, test := range []struct {
		key              string
		match, noneMatch *Revisions
		want             Refusal
	}{
		{"there", one(1), nil, Accepted},
		{"there", one(0), nil, ConditionFailed},
		{"there", &Revisions{List: []kv.Revision{7, 1}}, nil, Accepted},
		{"there", &Revisions{}, nil, ConditionFailed},
		{"there", anyRevision, one(2), Accepted},
		{"there", anyRevision, one(1), ConditionFailed},
		{"there", nil, anyRevision, ConditionFailed},
		{"absent", one(0), nil, Accepted},
		{"absent", anyRevision, nil, ConditionFailed},
		{"absent", nil, anyRevision, Accepted},
	} {
		w := newWorld(t)
		w.run(put("there", "old"))
		before := w.records[kv.Data.Key(test.key)].Revision
		answer := w.do(&Single{Op: put(test.key, "new"), Match: test.match, NoneMatch: test.noneMatch})
		w.equal(answer.Refusal, test.want)
		w.equal(w.data()[test.key] == "new", test.want == Accepted)
		if test.want != Accepted {
			w.equal(answer.Results[0].Revision, before)
		}
	}
}

func TestAdd(t *testing.T) {
	for _, test := range []struct {
		old     string
		by      int64
		want    string
		refusal Refusal
	}{
		{"41", 1, "42", Accepted},
		{"-1", math.MinInt64 + 1, "-9223372036854775808", Accepted},
		{"9223372036854775807", 0, "9223372036854775807", Accepted},
		{old: "9223372036854775807", by: 1, refusal: Overflow},
		{old: "-1", by: math.MinInt64, refusal: Overflow},
		{old: "9223372036854775808", by: -1, refusal: Overflow},
		{old: "", refusal: NotANumber},
		{old: "1.5", refusal: NotANumber},
		{old: "0x10", refusal: NotANumber},
	} {
		w := newWorld(t)
		w.run(put("n", test.old))
		answer := w.run(plus("n", test.by))
		w.equal(answer.Refusal, test.refusal)
		w.equal(string(answer.Results[0].Value), test.want)
		w.equal(w.last.Writes, test.refusal == Accepted)
	}
}

func TestAnOldTimerNeverDeletesANewerValue(t *testing.T) {
	w := newWorld(t)
	timed := Op{Kind: Put, Key: "a", Value: []byte("1"), TTL: time.Second}
	for _, test := range []struct {
		then Op
		want map[string]string
	}{
		{timed, map[string]string{"a": "1"}},
		{put("a", "2"), map[string]string{"a": "2"}},
		{plus("a", 1), map[string]string{}}, // An add keeps the timer.
	} {
		w.run(timed)
		expiry := w.timer("ka")
		w.run(test.then)
		w.do(expiry)
		w.equal(w.data(), test.want)
	}
}

func TestTransactions(t *testing.T) {
	w := newWorld(t)
	w.run(put("a", "x"))
	for _, test := range []struct {
		condition Condition
		holds     bool
	}{
		{Condition{Key: "a", Revision: 1}, true},
		{Condition{Key: "a"}, false},
		{Condition{Key: "absent"}, true},
		{Condition{Key: "a", ByValue: true, Value: []byte("x")}, true},
		{Condition{Key: "a", ByValue: true}, false},
		{Condition{Key: "absent", ByValue: true}, false},
	} {
		txn := &Txn{If: []Condition{{Key: "other"}, test.condition}, Then: []Op{put("b", "true")}, Else: []Op{put("b", "false")}}
		w.equal(w.do(txn).Succeeded, test.holds)
		w.equal(w.data()["b"], fmt.Sprint(test.holds))
	}

	now := w.revision + 1
	w.equal(w.do(&Txn{Then: []Op{get("a"), del("a"), get("a"), plus("a", 2), get("a")}}).Results, []Result{
		{Existed: true, Revision: 1, Value: []byte("x")}, {Existed: true}, {},
		{Revision: now, Value: []byte("2")}, {Existed: true, Revision: now, Value: []byte("2")},
	})
	w.do(&Txn{Then: []Op{get("a"), del("absent")}})
	w.equal(w.last.Writes, false)
}

func TestALargeTransactionSeesItsOwnWrites(t *testing.T) {
	w := newWorld(t)
	var txn Txn
	want := map[string]string{}
	for i := range maxLockedNames {
		key := fmt.Sprint(i % (maxLockedNames / 2))
		txn.Then, want[key] = append(txn.Then, plus(key, 1)), "2"
	}
	w.do(&txn)
	w.equal(w.data(), want)
}

func TestATransactionNamesOnlySoManyStoredBytes(t *testing.T) {
	const fitting = MaxNamedBytes >> 20
	w, value := newWorld(t), make([]byte, 1<<20)
	w.rules = kv.NewRules
	var deletes []Op
	var conditions []Condition
	for i := range fitting + 1 {
		key := fmt.Sprint(i)
		w.records[kv.Data.Key(key)] = kv.Record{Revision: 1, Value: value}
		deletes, conditions = append(deletes, del(key)), append(conditions, Condition{Key: key, Revision: 1})
	}
	w.equal(w.do(&Txn{Then: deletes}).Refusal, NamesTooMuch)
	w.equal(w.do(&Txn{If: conditions, Else: deletes[:1]}).Refusal, NamesTooMuch)
	w.equal(len(w.records), fitting+1)
	w.equal(w.do(&Txn{If: conditions[:1], Then: deletes[:fitting]}).Refusal, Accepted)
	w.equal(len(w.records), 1)
}

func TestARefusedOperationUndoesItsTransaction(t *testing.T) {
	w := newWorld(t)
	w.run(Op{Kind: Put, Key: "big", Value: make([]byte, MaxValueBytes)})
	for refusal, ops := range map[Refusal][]Op{
		NotANumber:     {plus("big", 1)},
		AnswerTooLarge: slices.Repeat([]Op{get("big")}, MaxTxnBytes/MaxValueBytes+1),
	} {
		txn := &Txn{Then: slices.Concat([]Op{put("a", "1")}, ops, []Op{put("b", "1")})}
		answer := w.write(Write{Command: txn}.WithKey("k"))
		w.equal(answer.Refusal, refusal)
		w.equal(len(answer.Results), 1+len(ops))
		w.equal(len(w.data()), 1)
	}
}

func TestFencesAndBoundKeys(t *testing.T) {
	for name, end := range map[string]func(*world, Fence){
		"release": func(w *world, f Fence) { w.do(&Release{f.Lock, f.Token}) },
		"expiry":  func(w *world, f Fence) { w.do(w.timer(kv.Locks.Key(f.Lock))) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			fence := w.hold("job")
			for _, op := range []Op{{Kind: Put, Key: "bound", Bind: true}, {Kind: Put, Key: "freed", Bind: true}, put("freed", ""), put("plain", "")} {
				w.equal(w.write(Write{Command: &Single{Op: op}, Fence: fence}).Refusal, Accepted)
			}
			w.equal(w.records["ljob"].TimedAt, fence.Token) // Binding is no renewal.
			end(w, fence)
			w.hold("job")
			for _, c := range []Command{&Single{Op: del("plain")}, &Txn{Then: []Op{del("plain")}}, &DeletePrefix{"p"}} {
				w.equal(w.write(Write{Command: c, Fence: fence}).Refusal, LockLost)
				w.equal(w.write(Write{Command: c, Fence: Fence{Lock: "free"}}).Refusal, LockLost)
			}
			w.equal(w.data(), map[string]string{"freed": "", "plain": ""})
		})
	}
}

func TestTheQuotaRefusesOnlyGrowth(t *testing.T) {
	w := newWorld(t)
	w.run(put("a", "12"))
	fence := w.hold("job")
	w.room = -1000
	for _, c := range []Command{&Single{Op: put("a", "123")}, &Txn{Then: []Op{plus("b", 1)}}, &Acquire{Name: "other"}} {
		w.equal(w.write(Write{Command: c}.WithKey("k")).Refusal, NoSpace)
		w.equal(w.last.Update == nil, true) // Nothing is recorded, so a repeat may succeed.
	}
	for _, c := range []Command{
		&Single{Op: put("a", "34")}, &Txn{Then: []Op{del("a"), put("b", "1")}}, &Single{Op: del("b")},
		&Renew{"job", fence.Token}, &Release{"job", fence.Token},
	} {
		w.equal(w.do(c).Refusal, Accepted)
	}
	w.equal(len(w.records), 0)
}

func TestAKeyBelongsToOneRequest(t *testing.T) {
	writes := []Write{{Command: &Single{Op: put("a", "1")}, Fence: Fence{"l", 1}}, {Command: &Single{Op: put("a", "1")}, Fence: Fence{"l", 2}}}
	for _, c := range []Command{
		&Single{Op: put("a", "1")}, &Single{Op: put("a", "2")}, &Single{Op: put("a1", "")}, &Single{Op: del("a")},
		&Single{Op: plus("a", 1)}, &Single{Op: plus("a", 2)}, &Single{Op: Op{Kind: Put, Key: "a", TTL: 1}}, &Single{Op: Op{Kind: Put, Key: "a"}},
		&Single{Op: del("a"), Match: one(1)}, &Single{Op: del("a"), NoneMatch: one(1)}, &Single{Op: del("a"), Match: one(2)},
		&Txn{Then: []Op{del("a")}}, &Txn{Else: []Op{del("a")}}, &Txn{If: []Condition{{Key: "a"}}}, &Txn{If: []Condition{{Key: "a", ByValue: true}}},
		&DeletePrefix{"a"}, &Acquire{Name: "a"}, &Acquire{Name: "a", Owner: "o"}, &Acquire{Name: "a", TTL: 1}, &Renew{"a", 1}, &Release{"a", 1},
	} {
		writes = append(writes, Write{Command: c})
	}
	for i, first := range writes {
		w := newWorld(t)
		w.write(first.WithKey("k"))
		w.equal(w.last.Writes, true) // Even without effects.
		for j, second := range writes {
			second = second.WithKey("k")
			answer, err := second.Replay(w.last.Update.Receipt, 1, 0)
			if err != nil || (answer.Refusal == Mismatch) != (i != j) {
				t.Errorf("%+v after %+v: %+v, %v", second.Command, first.Command, answer, err)
			}
		}
	}
	patient, hasty := Write{Command: &Acquire{Wait: time.Hour}}, Write{Command: &Acquire{}}
	if patient.WithKey("k").Fingerprint != hasty.WithKey("k").Fingerprint {
		t.Error("a repeat may not ask for the wait that is left")
	}
}

func TestForgetIsAnUpdate(t *testing.T) {
	w := newWorld(t)
	w.do(&Forget{Through: 7})
	w.equal(w.last.Writes && w.last.Update.Forget == 7, true)
}
