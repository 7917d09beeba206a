package service

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

func TestListsPassReadsThatNeverEnd(t *testing.T) {
	f := newFixture(t)
	var puts []command.Op
	for i := range 1000 {
		puts = append(puts, command.Op{Kind: command.Put, Key: fmt.Sprint("many/", i)})
	}
	f.want(success, txn(puts...))

	var counters sync.WaitGroup
	var begun atomic.Int32
	var over atomic.Bool
	defer counters.Wait()
	defer over.Store(true)
	span := kv.Data.Key("many/").AsPrefix()
	for range 2 * f.limits.Scans.Size {
		counters.Go(func() {
			cut, err := f.scan(t.Context(), f.caller)
			if begun.Add(1); err != nil {
				t.Error(err)
				return
			}
			defer cut.Close()
			for !over.Load() {
				_ = cut.Read(func(records kv.Content) { records.Count(span) })
			}
		})
	}
	f.eventually("all have begun", func() bool { return begun.Load() == int32(2*f.limits.Scans.Size) })
	f.want(success, list("many/", Page{Limit: 1, MaxBytes: mebibyte}))
	slow := list("many/", Page{Limit: 100, MaxBytes: mebibyte})
	slow.Read.Into = new(slowItems)
	if o := f.want(success, slow); !o.More {
		t.Error("a list of several slices has no more")
	}
}

// slowItems takes a whole slice to begin.
type slowItems struct{ items }

func (*slowItems) Begin(kv.Revision) { time.Sleep(scanSlice) }

// The greedy caller makes no request, as while one long scan goes on.
func TestAnyRequestOfAnotherHoldsAScanToItsShare(t *testing.T) {
	for name, request := range map[string]func(fixture){
		"alone":      func(f fixture) { f.alone(get("k")) },
		"in a batch": func(f fixture) { f.first(f.startBatch(get("k"))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).as(auth.NewCaller("modest"))
			request(f)
			if f.limits.Cores.Use("greedy", time.Hour) == 0 {
				t.Error("the scan does not rest")
			}
			if rest := f.limits.Cores.Use("modest", time.Hour); rest != 0 {
				t.Errorf("a caller rests %v for its own request", rest)
			}
		})
	}
}

func TestAScanRestsNoLongerThanOthersMakeRequests(t *testing.T) {
	f := newFixture(t).as(auth.NewCaller("greedy"))
	f.as(auth.NewCaller("modest")).alone(get("k"))
	f.alone(get("k"))
	f.limits.Cores.Use("greedy", time.Duration(runtime.GOMAXPROCS(0))*time.Hour)
	var listed atomic.Bool
	go func() { listed.Store(f.alone(list("", Page{Limit: 1, MaxBytes: mebibyte})).Problem == nil) }()
	f.eventually("the list is answered", listed.Load)
}

func TestRenewalsGetThroughWhenOtherRequestsHaveUsedUpTheBudgets(t *testing.T) {
	f := newFixture(t)
	token := f.want(success, acquire("l", 0)).Answer.Holder.Token
	f.want(success, Operation{Command: &command.GrantLease{ID: 7, TTL: time.Hour}})
	for _, b := range []*budget.Pool{f.limits.Requests, f.limits.Batches, f.limits.BodyBytes, f.limits.AnswerBytes} {
		all := b.Loan(f.caller.Name)
		all.Hold(b.Size)
		defer all.Repay()
	}
	f.want(Overloaded, put("k", ""))
	f.want(success, Operation{Command: &command.Renew{Name: "l", Token: token}})
	run, p := f.StartRenewals(f.caller, 100, func(int) kv.LeaseID { return 7 })
	f.check(p, success)
	f.check(f.first(run).Problem, success)
}
