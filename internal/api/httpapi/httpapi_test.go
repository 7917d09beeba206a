package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// The routes themselves are tested over HTTP, in package server.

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

func TestValuesThatAreEscapedWhileSentComeOutTheSame(t *testing.T) {
	asBytes := func(s string) []byte { return []byte(s) }
	rapid.Check(t, func(t *rapid.T) {
		var result Result
		var whole, got bytes.Buffer
		for range rapid.IntRange(0, 4).Draw(t, "values") {
			unit := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), asBytes)).Draw(t, "unit")
			value := bytes.Repeat(unit, rapid.IntRange(1, 3000).Draw(t, "repeats"))
			result.Body = result.value(result.Body, value).raw("}")
			whole.Write(buffer(nil).value(value).raw("}"))
		}
		err := result.Send(&got)
		if err != nil || got.String() != whole.String() || result.Len() != whole.Len() || len(result.Body) > 2*budget.SmallBytes {
			t.Fatalf("announced %d bytes, held %d and sent %d (%v); want these %d: %.200q", result.Len(), len(result.Body), got.Len(), err, whole.Len(), whole.String())
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("PUT /v1/kv/a/1?ttl=lock&lock=a/l&token=1 1 key\nv\nPOST /v1/locks/a/%ff?ttl=1s 0\n\nGET /v1/kv/b 0\n\n"))
	const txn = `{"if":[{"key":"a/1","revision":0}],"else":[{"op":"put","key":"a/\u0032","value_base64":"/w==","ttl":1}]}`
	f.Add(fmt.Appendf(nil, "POST /v1/txn %d key\n%s\nDELETE /v1/kv?prefix=a/ 0\n\n", len(txn), txn))
	f.Fuzz(func(t *testing.T, batch []byte) {
		frames, p := SplitBatch(nil, batch)
		problems := []*service.Problem{p}
		for i := range frames {
			problems = append(problems, frames[i].Parse(new(service.Operation)))
		}
		for _, p := range problems {
			if p != nil && !json.Valid(Refusal(p, nil).Body) {
				t.Fatalf("the problem %q is no JSON", Refusal(p, nil).Body)
			}
		}
	})
}
