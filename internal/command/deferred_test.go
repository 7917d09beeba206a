package command

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func puts(keys int, value string) (ops []Op) {
	for i := range keys {
		ops = append(ops, put(fmt.Sprint(i), value))
	}
	return ops
}

func TestWhichWritesAreDeferred(t *testing.T) {
	heavy := slices.Repeat([]Condition{{Key: "k", ByValue: true, Value: make([]byte, MaxValueBytes)}}, 3)
	for name, c := range map[string]struct {
		Command
		voids                   int
		old, deferred, unlocked bool
	}{
		"narrow":                   {Command: &Txn{Then: puts(maxQuickNames, "")}},
		"wide":                     {Command: &Txn{Then: puts(maxQuickNames+1, "")}, deferred: true, unlocked: true},
		"wide, by the old rules":   {Command: &Txn{Then: puts(maxLockedNames, "")}, old: true},
		"wide and fetching":        {Command: &Txn{Then: append(puts(maxQuickNames, ""), get("k"))}},
		"wider and fetching":       {Command: &Txn{Then: append(puts(maxLockedNames, ""), get("k"))}, old: true, deferred: true, unlocked: true},
		"wide and heavy":           {Command: &Txn{If: heavy, Then: puts(maxQuickNames, "")}},
		"void":                     {Command: &Txn{Then: puts(1, "")}, voids: 1, deferred: true},
		"void, by the old rules":   {Command: &Txn{Then: puts(1, "")}, voids: 1, old: true},
		"void and heavy":           {Command: &Txn{If: heavy, Then: puts(1, "")}, voids: 1},
		"void and fetching":        {Command: &Txn{Else: []Op{get("k")}}, voids: 1},
		"often void, and fetching": {Command: &Txn{Else: []Op{get("k")}}, voids: fetchingTries, deferred: true},
		"a void single":            {Command: &Single{Op: put("k", "")}, voids: 1, deferred: true},
		"a void end of a key":      {Command: &Expire{Timers: []kv.Timer{{Key: kv.Data.Key("k")}}}, voids: 1, deferred: true},
		"a void end of a lock":     {Command: &Expire{Timers: []kv.Timer{{Key: kv.Locks.Key("k")}}}, voids: 1},
	} {
		w, rules := Write{Command: c.Command, voids: c.voids}, kv.NewRules
		if c.old {
			rules = kv.OldRules
		}
		if deferred, stripes := w.Deferred(rules), w.Stripes(nil, rules); deferred != c.deferred || c.unlocked != (len(stripes) == 0) {
			t.Errorf("%s: deferred is %t, and it takes %d stripes", name, deferred, len(stripes))
		}
	}
}

func TestAnOvertakenWriteComesToTheSame(t *testing.T) {
	plain, deferred := newWorld(t), newWorld(t)
	plain.rules, deferred.rules = kv.NewRules, kv.NewRules
	for _, c := range []Command{
		&Single{Op: put("a", "1")}, &Single{Op: plus("a", 2)}, &Single{Op: put("a", "x"), Match: one(1)}, &Single{Op: put("a", "x"), Match: one(2)},
		&Single{Op: plus("a", 2)}, &Txn{Then: []Op{get("a"), put("b", "")}}, &Single{Op: del("a")}, &Single{Op: del("a")},
	} {
		want, got := plain.do(c), deferred.write(Write{Command: c, voids: fetchingTries})
		plain.equal(deferred.last.Update.Deferred != nil, true)
		plain.equal(got.encode(), want.encode())
		plain.equal(deferred.data(), plain.data())
	}
}

func TestAFullStoreRefusesAWideTransactionOnlyIfItMayGrowAKey(t *testing.T) {
	const keys = 2 * maxQuickNames
	w := newWorld(t)
	w.rules = kv.NewRules
	w.do(&Txn{Then: puts(keys, "old")})
	w.room = 0
	w.equal(w.do(&Txn{Then: puts(keys, "new")}).Refusal, Accepted)
	w.equal(w.do(&Txn{Then: puts(keys, "longer")}).Refusal, NoSpace)
	// A pending write may yet make the condition hold.
	w.equal(w.do(&Txn{If: []Condition{{Key: "absent", Revision: 1}}, Then: puts(keys, "longer")}).Refusal, NoSpace)
	w.equal(len(w.data()), keys)
}
