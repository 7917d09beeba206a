package admit

import (
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// bench is a Scheduler whose writes are numbered from zero.
type bench struct {
	*Scheduler[int]
	tickets []*Ticket[int]
}

func newBench() *bench { return &bench{Scheduler: New[int](3)} }

func (b *bench) add(count int, cost command.Cost, stripes int) {
	for range count {
		b.tickets = append(b.tickets, new(Ticket[int]))
		b.Enqueue(b.tickets[len(b.tickets)-1], len(b.tickets)-1, cost, stripes)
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
