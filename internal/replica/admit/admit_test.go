package admit

import (
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// bench is a Scheduler whose writes are numbered from zero.
type bench struct {
	*Scheduler[int]
	tickets []*Ticket[int]
	// caller makes the writes that are added.
	caller string
}

func newBench() *bench { return &bench{Scheduler: New[int](3)} }

func (b *bench) add(count int, cost command.Cost, stripes int) {
	for range count {
		b.tickets = append(b.tickets, new(Ticket[int]))
		b.Enqueue(b.tickets[len(b.tickets)-1], len(b.tickets)-1, b.caller, cost, stripes)
	}
}

func (b *bench) admit(now cluster.Instant, backlog wire.Backlog) (started []int) {
	b.Admit(now, backlog, func(w int) { started = append(started, w) })
	return started
}

func (b *bench) expect(t *testing.T, now cluster.Instant, backlog wire.Backlog, want ...int) {
	t.Helper()
	if got := b.admit(now, backlog); !slices.Equal(got, want) {
		t.Errorf("writes %v start, want %v", got, want)
	}
}

var large = command.Cost{Bytes: roomBytes, Records: 1}

func TestAWriteWaitsOnlyForItsLike(t *testing.T) {
	b := newBench()
	b.add(3, large, 1)
	b.add(2, large, 100)
	b.add(1, command.Cost{Records: 1}, 1)
	b.expect(t, 0, wire.BacklogNone, 0, 3, 5)
	b.Release(b.tickets[1]) // It gives up while it waits.
	b.expect(t, 0, wire.BacklogNone)
	b.Release(b.tickets[0])
	if !b.Changed() {
		t.Error("the freed room goes unnoticed")
	}
	b.expect(t, 0, wire.BacklogNone, 2)
}

func TestNoWriteIsFree(t *testing.T) {
	b := newBench()
	b.add(10_000, command.Cost{}, 0)
	if started := len(b.admit(0, wire.BacklogNone)); started != roomBytes/recordBytes {
		t.Errorf("%d writes without a cost start", started)
	}
}

func TestOneMemberEndsTimersFasterThanAllStartThem(t *testing.T) {
	b := newBench()
	b.add(10_000, command.Cost{Records: 1, Timers: 1}, 1)
	started := len(b.admit(0, wire.BacklogNone))
	b.add(10_000, command.Cost{Payer: command.KeyTimers, Records: 1}, 1)
	if ended := len(b.admit(0, wire.BacklogNone)); started == 0 || ended < 2*b.members*started {
		t.Errorf("each of %d members starts %d timers while %d end", b.members, started, ended)
	}
}

func TestBulkyWritesPauseWhileADiskIsBehind(t *testing.T) {
	b := newBench()
	b.add(2, large, 1)
	b.expect(t, 0, wire.BacklogHalf, 0)
	b.Release(b.tickets[0])
	b.add(1, command.Cost{Records: 1}, 1)
	b.expect(t, 1, wire.BacklogHalf, 2)
	b.expect(t, cluster.Instant(bulkPause), wire.BacklogHalf, 1)
}

func (b *bench) as(caller string) *bench {
	b.caller = caller
	return b
}

const second = cluster.Instant(time.Second)

func TestACallerHasAllTheRoomOnlyWhileItIsAlone(t *testing.T) {
	b, small := newBench(), command.Cost{Records: 1}
	const room = roomBytes / recordBytes
	count := func(now cluster.Instant, want int) (started []int) {
		t.Helper()
		if started = b.admit(now, wire.BacklogNone); len(started) != want {
			t.Fatalf("%d writes start, want %d", len(started), want)
		}
		return started
	}
	release := func(writes []int) (heldBack bool) {
		for _, w := range writes {
			heldBack = b.Release(b.tickets[w]) || heldBack
		}
		return heldBack
	}
	b.as("flooder").add(4*room, small, 1)
	b.as("").add(1, command.Cost{Payer: command.KeyTimers}, 1) // A node's own write is nobody's.
	first := count(0, room+1)
	b.as("tenant").add(1, small, 1)
	count(0, 0)
	release(first[:1])
	b.expect(t, 0, wire.BacklogNone, 4*room+1)
	if release(first[1:]) || release([]int{4*room + 1}) {
		t.Error("a write that has not waited for its share is held back")
	}
	shared := count(second/2, room/2)
	b.as("flooder").add(room, command.Cost{Payer: command.Renewers}, 1)
	count(second/2, room)
	if !release(shared) {
		t.Error("the flooder is not held back")
	}
	count(3*second, room)
}

func TestAHeavyWriteIsFollowedByARestOnlyIfOthersWrite(t *testing.T) {
	b := newBench()
	b.as("flooder").add(3, large, 1)
	b.expect(t, 0, wire.BacklogNone, 0)
	b.expect(t, second/10, wire.BacklogNone)
	b.Release(b.tickets[0])
	b.expect(t, second/10, wire.BacklogNone, 1)
	b.as("tenant").add(1, command.Cost{Records: 1}, 1)
	b.expect(t, 2*second/10, wire.BacklogNone, 3)
	b.Release(b.tickets[1])
	b.expect(t, 3*second/10-1, wire.BacklogNone)
	b.expect(t, 3*second/10, wire.BacklogNone, 2)
}

func TestATallyIsKeptByCallerAndForgets(t *testing.T) {
	var tally Tally
	const period = cluster.Instant(tallyTime)
	got := []int{tally.Add(0, "a", 1), tally.Add(1, "b", 10), tally.Add(period, "a", 2), tally.Add(2*period, "a", 0), tally.Add(4*period, "a", 0)}
	if want := []int{1, 10, 3, 2, 0}; !slices.Equal(got, want) {
		t.Errorf("the sums are %v, want %v", got, want)
	}
}
