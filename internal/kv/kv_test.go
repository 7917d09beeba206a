package kv

import (
	"reflect"
	"testing"
)

func TestRevisionsOrderByTimeAndThenByOrigin(t *testing.T) {
	r := Stamp(7, 3)
	if r.Time() != 7 || r.Origin() != 3 || r <= Stamp(7, 2) || r <= Stamp(6, 31) {
		t.Errorf("revision %d has time %d and origin %d", r, r.Time(), r.Origin())
	}
}

func TestAWaiterSharesItsLocksStripe(t *testing.T) {
	if waiter := Waiters.Key("job" + Separator + "\xff\x01"); waiter.Stem() != "job" || waiter.Stripe() != Locks.Key("job").Stripe() {
		t.Errorf("%q has the stem %q", waiter, waiter.Stem())
	}
}

func TestUpdatesCannotReachTheStoresOwnSpaces(t *testing.T) {
	// An encoder stops at such a field too, so these are written out.
	for name, data := range map[string]string{
		"good":      "\x01\x01\x01\x02ka\x00\x00\x00\x00\x00",
		"own space": "\x01\x01\x01\x02ma\x00\x00\x00\x00\x00",
		"empty key": "\x01\x01\x01\x00\x00\x00\x00\x00\x00",
		"no effect": "\x01\x01\x01\x02ka\x00\x03\x00\x00\x00",
		"own sweep": "\x01\x01\x00\x01h\x00\x00",
	} {
		if _, err := DecodeUpdate([]byte(data)); (err == nil) != (name == "good") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEventHasOneChangeForEachUsersKey(t *testing.T) {
	u := &Update{Revision: 9, Accesses: []Access{
		{Key: "kread"}, {Key: "llock", Effect: Put}, {Key: "kswept", Effect: Put},
		{Key: "kput", Effect: Put, Record: Record{Value: []byte("v")}}, {Key: "kgone", Effect: Delete},
	}}
	want := Event{9, []Change{{"put", []byte("v"), false}, {"gone", nil, true}, {"bound", nil, true}, {"swept", nil, true}}}
	if got := u.Event(Outcome{Swept: []Key{"kbound", "kswept"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := u.Event(Outcome{Verdict: Void}); len(got.Changes) > 0 {
		t.Errorf("a void update changed %v", got.Changes)
	}
}
