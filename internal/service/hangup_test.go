package service

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestAScanWaitsForNoTurnOnceItsClientHasLeft(t *testing.T) {
	f := newFixture(t)
	turns := f.limits.Scans.Loan("another")
	turns.Hold(f.limits.Scans.Size)
	defer turns.Repay()
	client, hangUp := context.WithCancel(t.Context())
	hangUp()
	ended := make(chan *Problem, 2)
	go func() {
		count := &command.Txn{Then: []command.Op{selection(command.Range{Span: kv.Data.All(), Detail: command.Nothing, Counted: true})}}
		_, spool, p := f.Transact(client, f.caller, Transaction{Txn: count, Encoder: func(command.OpKind) Encoder { return nil }})
		spool.Close()
		ended <- p
		run := f.start(list("", Page{Limit: 1, MaxBytes: mebibyte}))
		_, o := run.Next(client)
		p = o.Problem
		run.Close()
		ended <- p
	}()
	f.eventually("both have ended", func() bool { return len(ended) == 2 })
	for range 2 {
		if p := <-ended; p == nil || !p.HungUp {
			t.Errorf("got the problem %+v", p)
		}
	}
}

// leavingItems hangs up as the page begins, and takes a whole slice for that.
type leavingItems struct {
	hangUp func()
	added  int
}

func (l *leavingItems) Begin(kv.Revision) {
	l.hangUp()
	time.Sleep(scanSlice)
}

func (l *leavingItems) Add(Item) int {
	l.added++
	return 0
}

const filledKeys = 1000

func newFilledFixture(t *testing.T) fixture {
	f := newFixture(t)
	var puts []command.Op
	for i := range filledKeys {
		puts = append(puts, command.Op{Kind: command.Put, Key: fmt.Sprint(i)})
	}
	f.want(success, txn(puts...))
	return f
}

func TestAWalkEndsWithItsClient(t *testing.T) {
	f := newFilledFixture(t)
	client, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	all, sink := list("", Page{Limit: 1000, MaxBytes: mebibyte}), &leavingItems{hangUp: hangUp}
	all.Read.Into = sink
	run := f.start(all)
	defer run.Close()
	if _, o := run.Next(client); o.Problem == nil || !o.Problem.HungUp || sink.added > stepsPerLook {
		t.Errorf("%d keys were read, with the problem %+v", sink.added, o.Problem)
	}
}

func TestACountEndsWithItsClientAndIsNotRemembered(t *testing.T) {
	f := newFilledFixture(t)
	count := func(stopAt int) (n int, err error) {
		cut, err := f.scan(t.Context(), f.caller)
		f.check(ProblemOf(err), success)
		defer cut.Close()
		cut.Pace(func() {
			if stopAt--; stopAt == 0 {
				cut.Stop(errHungUp)
			}
		})
		err = cut.ReadAt(kv.Present, func(records kv.Content) { n = records.Count(kv.Data.All()) })
		return n, err
	}
	if n, err := count(2 * leastCount); n > 2*leastCount+1 || err == nil {
		t.Errorf("it went on to %d, with the error %v", n, err)
	}
	if n, err := count(0); n != filledKeys || err != nil {
		t.Errorf("the next has %d, and the error %v", n, err)
	}
}
