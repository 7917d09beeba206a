package service

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// sortable stores keys that take a little over 400 KiB to sort, and returns a transaction that sorts them.
func (f fixture) sortable(value string) command.Txn {
	var puts []command.Op
	for i := range 100 {
		puts = append(puts, command.Op{Kind: command.Put, Key: fmt.Sprintf("%04096d", i), Value: []byte(value)})
	}
	f.want(success, txn(puts...))
	return command.Txn{Then: []command.Op{selection(command.Range{Span: kv.Data.All(), Descending: true})}}
}

// contested runs a transaction beside a rival, who takes all but some of the free memory for answers as each
// attempt begins, and gives it back after that. So the transaction has little more than it has waited for.
func (f fixture) contested(txn command.Txn, spare int) (attempts int, _ *Problem) {
	pool, scans := f.limits.AnswerBytes, f.limits.Scans
	scans.Size, f.limits.LongScans = 1, scans
	var rivals sync.WaitGroup
	defer rivals.Wait()
	_, spool, p := f.Transact(f.t.Context(), f.caller, Transaction{Txn: &txn, Encoder: func(command.OpKind) Encoder {
		if attempts++; attempts < 100 {
			rival := pool.Loan("rival")
			rival.Hold(pool.Size - pool.Used() - spare)
			rivals.Go(func() {
				scans.Turn("rival").Repay()
				rival.Repay()
			})
		}
		return func(dst []byte, _ string, r kv.Record) []byte { return append(dst, r.Value...) }
	}})
	spool.Close()
	return attempts, p
}

func TestASortedRangeWaitsForAllThatItNeedsAtOnce(t *testing.T) {
	f := newFixture(t)
	sorted := f.sortable(strings.Repeat("v", 20<<10))
	f.limits.AnswerBytes.Size = 4 * mebibyte
	if attempts, p := f.contested(sorted, 0); p != nil || attempts > 20 {
		t.Errorf("it took %d attempts, and has the problem %v", attempts, p)
	}
}

func TestASortedRangeDoesNotWaitForTheWholePool(t *testing.T) {
	f := newFixture(t)
	sorted := f.sortable("")
	f.limits.AnswerBytes.Size = mebibyte / 2
	stalled := f.limits.AnswerBytes.Loan("stalled")
	stalled.Hold(16 << 10)
	defer stalled.Repay()
	if _, p := f.contested(sorted, 300<<10); p != nil {
		t.Error(p)
	}
}
