package budget

import (
	"context"
	"runtime/debug"
	"testing"
	"testing/synctest"
)

func TestThePoolsOfMemoryAreSharesOfGosLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 29))
	b, sum := New(Memory()), 0
	for _, p := range []*Pool{b.ConnectionBytes, b.ArrivingBytes, b.BodyBytes, b.AnswerBytes, b.EventBytes} {
		sum += p.Size
	}
	if sum > 1<<29 || sum < 1<<28 {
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
