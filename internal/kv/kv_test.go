package kv

import (
	"reflect"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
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

func TestAKeyOfAnyBytesHasTheStripeThatItsReadsAndWritesTake(t *testing.T) {
	for _, name := range []string{"a" + Separator + "b", Separator, "\x00"} {
		if Data.Key(name).Stripe() != StripeOf(name) {
			t.Errorf("%q has two stripes", name)
		}
	}
}

func TestAPrefixEndsAboveAllItsKeys(t *testing.T) {
	for prefix, to := range map[Key]Key{"k": "l", "ka": "kb", "ka\xff\xff": "kb", "k\xff": "l", "k\x7f": "k\x80"} {
		if span := prefix.AsPrefix(); span != (Span{prefix, to}) || !span.Has(prefix+"\xff\xff") || !prefix.HasPrefix(span.Prefix()) {
			t.Errorf("%q has the span %q", prefix, span)
		}
	}
}

func TestAnUpdateOfFormat1MakesTheRecordsThatItMadeThen(t *testing.T) {
	// At revision 5, a put of v under ka that is bound to the lock L, and a sweep of the lock M.
	u, err := DecodeUpdate([]byte("\x01\x05\x01\x02ka\x03\x01\x00\x00\x01L\x01v\x02lM\x00\x00"))
	if err != nil {
		t.Fatal(err)
	}
	r, c := u.Accesses[0].Record, codec.Encoder(nil)
	r.Code(&c)
	if r.Created != 5 || r.Version != 1 || string(c.Buffer()) != "\x05\x00\x00\x01L\x01v" {
		t.Errorf("%+v is stored as %q", r, c.Buffer())
	}
	if !reflect.DeepEqual(u.Sweeps, Sweeps{Owner{Lock: "M"}.Sweep()}) {
		t.Errorf("the sweeps are %v", u.Sweeps)
	}
}

func TestUpdatesCannotReachTheStoresOwnSpaces(t *testing.T) {
	// An encoder stops at such a field too, so these are written out.
	for name, data := range map[string]string{
		"good":      "\x01\x01\x01\x02ka\x00\x00\x00\x00\x00",
		"own space": "\x01\x01\x01\x02ma\x00\x00\x00\x00\x00",
		"empty key": "\x01\x01\x01\x00\x00\x00\x00\x00\x00",
		"no effect": "\x01\x01\x01\x02ka\x00\x04\x00\x00\x00",
		"own sweep": "\x01\x01\x00\x01h\x00\x00",
	} {
		if _, err := DecodeUpdate([]byte(data)); (err == nil) != (name == "good") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEventHasOneChangeForEachUsersKey(t *testing.T) {
	u := &Update{Revision: 9, Accesses: []Access{
		{Key: "kread"}, {Key: "llock", Effect: Put},
		{Key: "kput", Effect: Put, Record: Record{Value: []byte("v")}}, {Key: "kgone", Effect: Delete},
	}}
	want := Event{Revision: 9, Changes: []Change{{Key: "put", Value: []byte("v")}, {Key: "gone", Deleted: true}, {Key: "swept", Deleted: true}}}
	if got := u.Event(Outcome{Swept: []Key{"kswept"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := u.Event(Outcome{Verdict: Void}); len(got.Changes) > 0 {
		t.Errorf("a void update changed %v", got.Changes)
	}
}
