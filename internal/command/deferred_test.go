package command

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func overtaken(c Command) Write {
	w := Write{Command: c}
	w.NoteVoid()
	return w
}

func puts(keys int, value string) (ops []Op) {
	for i := range keys {
		ops = append(ops, put(fmt.Sprint(i), value))
	}
	return ops
}

func TestWhichWritesAreDeferred(t *testing.T) {
	heavy := slices.Repeat([]Condition{{Key: "k", ByValue: true, Value: make([]byte, MaxValueBytes)}}, 3)
	for name, want := range map[string]struct {
		Write
		rules             kv.Rules
		deferred, stripes bool
	}{
		"narrow":                 {Write: Write{Command: &Txn{Then: puts(maxQuickNames, "")}}, stripes: true},
		"wide":                   {Write: Write{Command: &Txn{Then: puts(maxQuickNames+1, "")}}, deferred: true},
		"wide, and fetching":     {Write: Write{Command: &Txn{Then: append(puts(maxQuickNames, ""), get("k"))}}, stripes: true},
		"wider, and fetching":    {Write: Write{Command: &Txn{Then: append(puts(maxLockedNames, ""), get("k"))}}, deferred: true},
		"wide, and heavy":        {Write: Write{Command: &Txn{If: heavy, Then: puts(maxQuickNames, "")}}, stripes: true},
		"overtaken":              {Write: overtaken(&Txn{Then: puts(1, "")}), deferred: true, stripes: true},
		"overtaken, and heavy":   {Write: overtaken(&Txn{If: heavy, Then: puts(1, "")}), stripes: true},
		"single, overtaken":      {Write: overtaken(&Single{Op: put("k", "")}), rules: kv.NewRules, deferred: true, stripes: true},
		"single, by older rules": {Write: overtaken(&Single{Op: put("k", "")}), stripes: true},
	} {
		if deferred, stripes := want.Deferred(want.rules), len(want.Stripes(nil)) > 0; deferred != want.deferred || stripes != want.stripes {
			t.Errorf("%s: deferred is %t, and it takes stripes: %t", name, deferred, stripes)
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
		want, got := plain.do(c), deferred.write(overtaken(c))
		plain.equal(deferred.last.Update.Deferred != nil, true)
		plain.equal(got.encode(), want.encode())
		plain.equal(deferred.data(), plain.data())
	}
}

func TestAFullStoreRefusesAWideTransactionOnlyForNetGrowth(t *testing.T) {
	const keys = 2 * maxQuickNames
	w := newWorld(t)
	w.do(&Txn{Then: puts(keys, "old")})
	w.room = 0
	w.equal(w.do(&Txn{Then: puts(keys, "new")}).Refusal, Accepted)
	w.equal(w.do(&Txn{Then: puts(keys, "longer")}).Refusal, NoSpace)
	w.equal(w.do(&Txn{Then: append(puts(keys-2, "new"), del(fmt.Sprint(keys-1)), put("a", ""))}).Refusal, Accepted)
	w.equal(len(w.data()), keys)
}
