package operation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

// The routes themselves are tested over HTTP, in package server.

func TestEachErrorSaysWhetherTheWriteMayHaveHappened(t *testing.T) {
	full := &fs.PathError{Op: "write", Path: "log", Err: syscall.ENOSPC}
	for err, want := range map[error]Code{
		fmt.Errorf("%w: %w", replica.ErrNotApplied, full):           NoSpace,
		fmt.Errorf("%w: %w", replica.ErrNotApplied, syscall.EDQUOT): NoSpace,
		fmt.Errorf("%w: %w", replica.ErrNotApplied, syscall.EIO):    NotApplied,
		fmt.Errorf("%w: %w", replica.ErrOutcomeUnknown, full):       OutcomeUnknown,
		store.ErrClosed: NotApplied,
	} {
		if got := ProblemOf(err).Code; got != want {
			t.Errorf("%v: got %v; want %v", err, got, want)
		}
	}
}

func TestFullReceiptsAskForARetry(t *testing.T) {
	op := Operation{Kind: Txn}
	if got := op.Answer(&command.Answer{Refusal: command.ReceiptsFull}, nil, nil); got.Code != Overloaded || got.Decided {
		t.Errorf("got %d %s; want an undecided 429", got.Status, got.Body)
	}
}

func TestAnyValueSurvivesJSONOnOneLine(t *testing.T) {
	asBytes := func(s string) []byte { return []byte(s) }
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), asBytes)).Draw(t, "value")
		encoded := buffer(nil).text(`{"key":`, "k").value(value).raw("}")
		var item struct {
			Value  string `json:"value"`
			Base64 []byte `json:"value_base64"`
		}
		err := json.Unmarshal(encoded, &item)
		if err != nil || item.Value+string(item.Base64) != string(value) || bytes.ContainsAny(encoded, "\r\n") {
			t.Fatalf("%q became %q: %v", value, encoded, err)
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("PUT /v1/kv/a/1?ttl=lock&lock=a/l&token=1 1 key\nv\nPOST /v1/locks/a/%ff?ttl=1s 0\n\nGET /v1/kv/b 0\n\n"))
	const txn = `{"if":[{"key":"a/1","revision":0}],"else":[{"op":"put","key":"a/\u0032","value_base64":"/w==","ttl":1}]}`
	f.Add(fmt.Appendf(nil, "POST /v1/txn %d key\n%s\nDELETE /v1/kv?prefix=a/ 0\n\n", len(txn), txn))
	f.Fuzz(func(t *testing.T, batch []byte) {
		grant := auth.Grant{Prefix: "a/"}
		frames, p := SplitBatch(nil, batch)
		problems := []*Problem{p}
		for i := range frames {
			var op Operation
			p := op.ParseFrame(&frames[i], grant)
			if problems = append(problems, p); p == nil && op.Kind != Txn && !grant.Covers(op.Name) {
				t.Fatalf("%q is allowed", op.Name)
			}
		}
		for _, p := range problems {
			if p != nil && !json.Valid(p.Result(nil).Body) {
				t.Fatalf("the problem %q is no JSON", p.Result(nil).Body)
			}
		}
	})
}
