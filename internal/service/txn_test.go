package service

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func selection(r command.Range) command.Op { return command.Op{Kind: command.Select, Range: &r} }

// transact checks how a transaction ends, and returns its answer and the values that it has selected.
func (f fixture) transact(want Code, txn command.Txn) (command.Answer, string) {
	f.t.Helper()
	answer, spool, p := f.Transact(f.t.Context(), f.caller, Transaction{Txn: &txn, Encoder: func(command.OpKind) Encoder {
		return func(dst []byte, _ string, r kv.Record) []byte { return append(dst, r.Value...) }
	}})
	defer spool.Close()
	f.check(p, want)
	return answer, string(spool.Bytes())
}

func TestAFailedComparisonIsSubmittedOnceAndHasThePresentRevision(t *testing.T) {
	f := newFixture(t)
	f.want(success, put("k", "old"))
	// A test of a span makes an update of each submission, which so can be counted.
	answer, got := f.transact(success, command.Txn{
		If:   []command.Condition{{Span: kv.Data.All()}},
		Then: []command.Op{{Kind: command.Put, Key: "k"}}, Else: []command.Op{selection(command.Range{Span: kv.Data.Key("k").Only()})},
	})
	updates, _, err := f.node.Store().History(0, mebibyte)
	deferred := 0
	for _, u := range updates {
		if u.Update.Deferred != nil || u.Settled != nil {
			deferred++
		}
	}
	if err != nil || answer.Succeeded || got != "old" || answer.Revision != f.Revision() || deferred != 1 {
		t.Errorf("got %q in %+v, after %d submissions (%v)", got, answer, deferred, err)
	}
}

func TestAnAnswerBeyondTheMemoryComesWholeFromAFile(t *testing.T) {
	f, want := newFixture(t), ""
	for i := range 9 {
		value := strings.Repeat(fmt.Sprint(i), 100_000)
		f.want(success, put(fmt.Sprint(i), value))
		want = value + want
	}
	f.limits.AnswerBytes.Size = mebibyte / 4
	_, got := f.transact(success, command.Txn{Then: []command.Op{{Kind: command.Delete, Span: kv.Data.All(), Range: &command.Range{Span: kv.Data.All(), Descending: true}}}})
	if got != want {
		t.Errorf("got %d bytes, or the wrong ones; want %d", len(got), len(want))
	}
	f.want(NotFound, get("0"))
}

func TestALargeRangeEndsWithItsClient(t *testing.T) {
	const keys, hangUpAt = 40, 20
	f, encoded := newFixture(t), 0
	var puts []command.Op
	for i := range keys {
		puts = append(puts, command.Op{Kind: command.Put, Key: fmt.Sprint(i), Value: make([]byte, 50_000)})
	}
	f.want(success, txn(puts...))
	f.limits.AnswerBytes.Size, f.limits.AnswerBytes.Reserve = mebibyte/4, 0
	client, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	encode := func(dst []byte, _ string, r kv.Record) []byte {
		if encoded++; encoded == hangUpAt {
			hangUp()
		}
		return append(dst, r.Value...)
	}
	all := &command.Txn{Then: []command.Op{selection(command.Range{Span: kv.Data.All()})}}
	_, spool, p := f.Transact(client, f.caller, Transaction{Txn: all, Encoder: func(command.OpKind) Encoder { return encode }})
	spool.Close()
	if p == nil || encoded != hangUpAt {
		t.Errorf("a client that left after %d keys was read %d, with the problem %v", hangUpAt, encoded, p)
	}
}

// A tally counts the keys that it is asked to count. Each byte is a key.
type tally struct {
	kv.Content
	walked int
}

func (c *tally) Count(span kv.Span) int {
	n := 100 * int(span.To[1]-span.From[1])
	c.walked += n
	return n
}

func TestTheNextPageDoesNotCountTheRestAgain(t *testing.T) {
	store, known := new(tally), new(counts)
	count := func(at kv.Revision, from byte) {
		t.Helper()
		if got := (counted{store, at, known, t.Context().Err}).Count(kv.Span{From: kv.Data.Key(string([]byte{from})), To: kv.Data.Key("z")}); got != 100*int('z'-from) {
			t.Fatalf("from %c on there are %d keys", from, got)
		}
	}
	for from := byte('a'); from < 'x'; from++ {
		count(1, from)
	}
	if store.walked > 2*2500 {
		t.Errorf("the pages of 2,500 keys have walked %d", store.walked)
	}
	count(1, 'a')
	store.walked = 0
	if count(2, 'b'); store.walked != 2400 {
		t.Errorf("another revision has walked %d keys", store.walked)
	}
}
