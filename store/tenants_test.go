package store_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

// A landlord decides writes against a store, as a node that is alone does.
type landlord struct {
	t    *testing.T
	disk *memdisk.Disk
	*store.Store
}

// room is how many leases, and how many locks, a headStart leaves to a caller.
const room = 12

type headStart struct{ command.Meters }

func (m headStart) Holdings(h command.Holdings) int {
	return m.Meters.Holdings(h) + command.MaxHoldings - room
}

func newLandlord(t *testing.T) *landlord {
	l := &landlord{t: t, disk: new(memdisk.Disk)}
	l.open()
	return l
}

func (l *landlord) open() {
	l.Store = memdisk.Open(l.t, l.disk)
	l.SetSlice(3) // So that most sweeps leave tombstones.
}

func (l *landlord) decide(w command.Write) command.Answer {
	var d command.Decision
	next := l.Revision() + 1
	_, err := l.Read(func(records kv.Content) {
		d = w.Decide(command.Env{Records: records, Meters: headStart{l.Meters()}, Revision: next, Rules: kv.NewRules, RoomBytes: 1 << 30, Present: new(cluster.View)})
	})
	if testkit.Must(l.t, err); d.Writes {
		d.Update.Seal()
		outcome, err := l.Apply(d.Update)
		testkit.Must(l.t, err)
		testkit.Must(l.t, d.Answer.Conclude(outcome))
	}
	return d.Answer
}

func (l *landlord) restart() {
	testkit.Must(l.t, l.BeginFlush(store.Retention{Bytes: 1 << 20, Above: 2}).Commit())
	l.open()
}

// move goes on from a snapshot or a backup.
func (l *landlord) move(write func(*store.Cut, io.Writer) error) {
	cut, err := l.Cut()
	testkit.Must(l.t, err)
	defer cut.Close()
	var file bytes.Buffer
	testkit.Must(l.t, write(cut, &file))
	l.disk = new(memdisk.Disk)
	_, err = store.Source{Reader: &file}.Load(l.disk, nil)
	testkit.Must(l.t, err)
	l.open()
}

// recount returns the meters, with their use as a walk over the keys finds it.
func (l *landlord) recount() []kv.Meter {
	meters := l.Quotas(kv.Data.All())
	_, err := l.Read(func(records kv.Content) {
		for i := range meters {
			meters[i].Used = kv.Amount{}
			for k, r := range records.Range(kv.Data.Key(meters[i].Prefix).AsPrefix()) {
				meters[i].Used = meters[i].Used.Plus(kv.Amount{Bytes: int64(33 + len(k.Name()) + len(r.Value)), Keys: 1})
			}
		}
	})
	testkit.Must(l.t, err)
	return meters
}

func TestQuotasAreMeteredExactlyAndRefuseOnlyNetGrowth(t *testing.T) {
	t.Parallel()
	random, l, free := rand.New(rand.NewPCG(1, 1)), newLandlord(t), newLandlord(t)
	name := func(most int) (name string) {
		for range 1 + random.IntN(most) {
			name += []string{"a", "b", "c"}[random.IntN(3)]
		}
		return name
	}
	op := func() command.Op {
		switch random.IntN(12) {
		case 0:
			return command.Op{Kind: command.Delete, Span: kv.Data.Key(name(2) + name(1)).AsPrefix()}
		case 1, 2:
			return command.Op{Kind: command.Delete, Key: name(4)}
		}
		return command.Op{Kind: command.Put, Key: name(4), Value: make([]byte, random.IntN(40)), Leasing: command.Leasing{Lease: kv.LeaseID(random.IntN(4) / 3)}}
	}
	refused := 0
	for step := range 700 {
		var c command.Command = &command.Txn{Then: []command.Op{op(), op(), op()}[:1+random.IntN(3)]}
		switch random.IntN(60) {
		case 0, 1:
			most := kv.Amount{Bytes: random.Int64N(3) * 300, Keys: random.Int64N(12)}
			l.decide(command.Write{Command: &command.Amend{Does: command.SetQuota, Name: name(3), Quota: kv.Quota{Max: most}}})
		case 2, 3, 4:
			l.decide(command.Write{Command: &command.Amend{Does: command.DeleteQuota, Name: name(3)}})
		case 5:
			c = &command.DeletePrefix{Prefix: name(2)}
		case 6:
			c = &command.RevokeLease{ID: 1}
		case 7, 8, 9, 10:
			c = &command.GrantLease{ID: 1, TTL: time.Hour}
		case 11:
			l.restart()
		case 12:
			l.move((*store.Cut).WriteSnapshot)
		case 13:
			l.move((*store.Cut).WriteBackup)
		case 14, 15, 16:
			_, err := l.Purge()
			testkit.Must(t, err)
		}
		before := l.recount()
		// The twin has the same keys and prefixes, and is not held to the quotas.
		free.disk, free.Store = l.disk, l.Store
		free.move((*store.Cut).WriteBackup)
		for _, m := range before {
			free.decide(command.Write{Command: &command.Amend{Does: command.SetQuota, Name: m.Prefix}})
		}
		free.decide(command.Write{Command: c})
		outgrown := false
		for i, m := range free.recount() {
			was, most := before[i].Used, before[i].Max
			outgrown = outgrown || most.Bytes > 0 && m.Used.Bytes > max(was.Bytes, most.Bytes) || most.Keys > 0 && m.Used.Keys > max(was.Keys, most.Keys)
		}
		if got := l.decide(command.Write{Command: c}).Refusal == command.OverQuota; got != outgrown {
			t.Fatalf("step %d: %+v is refused: %t, under %v", step, c, got, before)
		} else if got {
			refused++
		}
		if got, want := l.Quotas(kv.Data.All()), l.recount(); !slices.Equal(got, want) {
			t.Fatalf("step %d: after %+v the meters say %v, want %v", step, c, got, want)
		}
	}
	if refused < 25 || refused > 500 {
		t.Fatalf("%d writes were refused", refused)
	}
}

func TestALimitedCallersLeasesAndLocksAreBounded(t *testing.T) {
	t.Parallel()
	l := newLandlord(t)
	as := func(name string, c command.Command) command.Answer {
		return l.decide(command.Write{Command: c, Author: name, Grants: command.Grants{kv.Data.All()}})
	}
	lease := func(n int) command.Command { return &command.GrantLease{ID: kv.LeaseID(n + 1), TTL: time.Hour} }
	lock := func(n int) command.Command {
		a := command.Acquire{Name: fmt.Sprint(n), TTL: time.Hour, Sharing: command.Sharing{Shared: n%10 == 1}}
		return a.Begin(new(command.Write), command.Attempt{Number: uint64(n + 1)})
	}
	var got []string
	note := func(a command.Answer) { got = append(got, fmt.Sprint(a.Refusal == command.Accepted)) }
	var last command.Answer
	const n = room
	for i := range n {
		as("a", lease(i))
		last = as("a", lock(i))
	}
	l.restart()
	note(as("a", lease(n)))
	note(as("a", lock(n)))
	note(as("b", lease(n)))
	note(as("b", lock(n)))
	note(as("a", &command.RenewLease{ID: 1}))
	note(as("a", &command.RevokeLease{ID: 1}))
	note(as("a", &command.Release{Name: fmt.Sprint(n - 1), Token: last.Holder.Token}))
	for range 2 {
		note(as("a", lease(n+len(got))))
		note(as("a", lock(n+len(got))))
	}
	if got, want := strings.Join(got, " "), "false false true true true true true true true false false"; got != want {
		t.Fatalf("accepted: %s, want %s", got, want)
	}
}

func TestADeferredRefusalForAQuotaLeavesNoReceipt(t *testing.T) {
	l := newLandlord(t)
	ops := []command.Op{{Kind: command.Delete, Span: kv.Data.Key("b/").AsPrefix()}, {Kind: command.Put, Key: "a/1"}, {Kind: command.Put, Key: "a/2"}}
	w := command.Write{Command: &command.Txn{Then: ops}}.WithKey("k")
	for _, want := range []struct {
		room    int64
		refusal command.Refusal
	}{{1, command.OverQuota}, {2, command.Accepted}} {
		l.decide(command.Write{Command: &command.Amend{Does: command.SetQuota, Name: "a/", Quota: kv.Quota{Max: kv.Amount{Keys: want.room}}}})
		refusal := l.decide(w).Refusal
		if _, kept := l.Receipt(w.ID); refusal != want.refusal || kept != (refusal == command.Accepted) {
			t.Fatalf("with room for %d keys the refusal is %d, and a receipt is kept: %t", want.room, refusal, kept)
		}
	}
}
