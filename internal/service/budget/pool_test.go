package budget

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
)

func TestThePoolsOfMemoryAreSharesOfGosLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 29))
	b, sum := New(Memory()), 0
	for _, p := range []*Pool{b.ConnectionBytes, b.ArrivingBytes, b.BodyBytes, b.AnswerBytes, b.EventBytes} {
		sum += p.Size + p.Reserve
	}
	if sum != 1<<29 {
		t.Errorf("the pools have %d bytes", sum)
	}
}

func TestALoanIsRaisedAndLowered(t *testing.T) {
	p := &Pool{Size: 100, Free: 10}
	a, b := p.Loan("a"), p.Loan("b")
	check := func(lent, wantLent bool, wantUsed int) {
		t.Helper()
		if lent != wantLent || p.Used() != wantUsed {
			t.Fatalf("lent is %v, with %d used; want %v and %d", lent, p.Used(), wantLent, wantUsed)
		}
	}
	check(a.Hold(101), false, 0)
	check(a.Await(t.Context(), 101), false, 0)
	check(a.Hold(60) && a.Hold(100) && a.Hold(20), true, 100)
	check(b.Hold(10), true, 100)
	check(b.Hold(11), false, 100)
	a.Lower(50)
	check(b.Hold(11), true, 61)
	a.Repay()
	p.Elastic = true
	check(a.Hold(1000), false, 11)
	check(b.Hold(1000), true, 100)
}

func TestLoansWaitInTurnUntilTheyGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{Size: 100}
		first, large, small := p.Loan(""), p.Loan(""), p.Loan("")
		first.Hold(90)
		impatient, giveUp := context.WithCancel(t.Context())
		go large.Await(impatient, 80)
		synctest.Wait()
		go small.Await(t.Context(), 10)
		step := func(do func(), wantUsed int) {
			t.Helper()
			do()
			synctest.Wait()
			if p.Used() != wantUsed {
				t.Fatalf("%d are used; want %d", p.Used(), wantUsed)
			}
		}
		step(func() {}, 90)
		step(giveUp, 100)
		step(func() { go large.Await(t.Context(), 80) }, 100)
		step(first.Repay, 90)
	})
}

func TestACallerThatHasFilledAPoolIsRefusedFirstAndNamed(t *testing.T) {
	b, log := New(defaultBytes), new(strings.Builder)
	b.Holdups.Log = slog.New(slog.NewTextHandler(log, nil))
	fill := func(caller string, most int) (got int) {
		for loan := b.Watchers.Loan(caller); got < most && loan.Hold(got+1); {
			got++
		}
		return got
	}
	if first, second := fill("flooder", math.MaxInt), fill("another", math.MaxInt); first != 10000 || second != 5000 {
		t.Errorf("two flooders got %d and %d", first, second)
	}
	for i := range 100 {
		if got := fill(fmt.Sprint("tenant", i), 40); got != 40 {
			t.Fatalf("tenant %d got %d", i, got)
		}
	}
	unclaimed := b.Watchers.Loan("")
	if !unclaimed.Hold(1) || unclaimed.PassTo("flooder") || !unclaimed.PassTo("tenant0") || b.Watchers.held[""] != 0 {
		t.Errorf("after a loan has been passed on, the callers hold %v", b.Watchers.held)
	}
	if got := fmt.Sprint(b.Holdups.Recent()); got != "[{flooder watchers}]" || strings.Count(log.String(), "caller=flooder") != 1 {
		t.Errorf("the holdups are %s, and the log has %s", got, log)
	}
}

func TestCallersThatWaitTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, order := &Pool{Size: 1}, ""
		first := p.Turn("a")
		for _, caller := range "aaaabbc" {
			go func() {
				defer p.Turn(string(caller)).Repay()
				order += string(caller)
			}()
			synctest.Wait()
		}
		first.Repay()
		if synctest.Wait(); order != "abcabaa" {
			t.Errorf("the order is %s", order)
		}
	})
}
