package upkeep

import (
	"errors"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
)

type started struct {
	command.Command
	done func(error)
}

// newKeeper returns a Keeper whose store has one key with a TTL of a second.
func newKeeper(t *testing.T) (*Keeper, *[]started) {
	s, writes := memdisk.Open(t, new(memdisk.Disk)), new([]started)
	record := kv.Record{Revision: 1, TimedAt: 1, TTL: time.Second}
	u := &kv.Update{Revision: 1, Accesses: []kv.Access{{Key: kv.Data.Key("k"), Effect: kv.Put, Record: record}}}
	u.Seal()
	if _, err := s.Apply(u); err != nil {
		t.Fatal(err)
	}
	return New(s, func(c command.Command, done func(error)) { *writes = append(*writes, started{c, done}) }), writes
}

func TestAMemberEndsATimerOnlyIfTheCoordinatorIsLate(t *testing.T) {
	k, writes := newKeeper(t)
	k.store.Advance(time.Second)
	k.Expire(Member)
	if left, ok := k.NextExpiry(Member); len(*writes) > 0 || !ok || left != Member.grace {
		t.Errorf("a member starts %d writes, and will look again in %v", len(*writes), left)
	}
	k.Expire(Coordinator)
	k.Expire(Coordinator)
	if _, ok := k.NextExpiry(Coordinator); len(*writes) != 1 || ok {
		t.Errorf("the coordinator starts %d writes for one round", len(*writes))
	}
}

func TestAMemberLeavesTimersToACoordinatorThatGetsOn(t *testing.T) {
	k, writes := newKeeper(t)
	expiryOf := func(key kv.Key) *kv.Update {
		return &kv.Update{Label: kv.Label{Expiry: true}, Accesses: []kv.Access{{Key: key}}}
	}
	k.store.Advance(time.Minute)
	k.Witness(expiryOf(kv.Data.Key("other")))
	if k.Expire(Member); len(*writes) > 0 {
		t.Fatal("a member does the work of a coordinator that is only busy")
	}
	k.store.Advance(Member.grace)
	k.Witness(expiryOf(kv.Locks.Key("other")))
	if k.Expire(Member); len(*writes) != 1 {
		t.Errorf("a member starts %d writes once the coordinator ends no more keys", len(*writes))
	}
}

func TestAChoreIsRepeatedUntilItSucceeds(t *testing.T) {
	k, writes := newKeeper(t)
	k.Add(&command.Forget{Through: 1})
	for _, err := range []error{errors.New("no view"), nil} {
		k.Tidy(Member)
		(*writes)[len(*writes)-1].done(err)
	}
	k.Tidy(Member)
	if len(*writes) != 2 {
		t.Errorf("it was tried %d times", len(*writes))
	}
}
