package httpapi

import (
	"bytes"
	"encoding/json"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	strictjson "sigs.k8s.io/json"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// Each of our parsers is held against a plain one, built from libraries.

// checkRefusal requires a short answer in JSON that blames the request.
func checkRefusal(t *testing.T, p *service.Problem) {
	t.Helper()
	if p == nil {
		return
	}
	if r := Refusal(p, nil); r.Status/100 != 4 || !json.Valid(r.Body) || !utf8.Valid(r.Body) || len(r.Body) > 4<<10 {
		t.Fatalf("the refusal is %d %q", r.Status, r.Body)
	}
}

var frameHead = regexp.MustCompile(`^([^ \n]+) ([^ \n]+) ([0-9]+)(?: ([^\n]+))?\n`)

func plainFrames(batch []byte) (frames []Frame, ok bool) {
	for len(batch) > 0 {
		head := frameHead.FindSubmatch(batch)
		if head == nil {
			return nil, false
		}
		batch = batch[len(head[0]):]
		n, err := strconv.Atoi(string(head[3]))
		if err != nil || n >= len(batch) || batch[n] != '\n' {
			return nil, false
		}
		frames, batch = append(frames, Frame{string(head[1]), string(head[2]), string(head[4]), batch[:n]}), batch[n+1:]
	}
	return frames, len(frames) <= MaxBatchOperations
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("PUT /v1/kv/a%20b?ttl=1s 3 a key\nx\ny\nGET /v1/kv/b 0\n\n"))
	f.Add([]byte("POST /v1/txn 02\n{}\nDELETE /v1/kv?prefix=%zz 0\n\n"))
	f.Add([]byte("GET /v1/kv/a 0\r\n\r\n"))
	f.Add([]byte("PUT /v1/kv/a 2147483648\n\n"))
	f.Fuzz(func(t *testing.T, batch []byte) {
		frames, p := SplitBatch(nil, batch)
		checkRefusal(t, p)
		if want, ok := plainFrames(batch); ok != (p == nil) || ok && !reflect.DeepEqual(frames, want) {
			t.Fatalf("got %q and %v; want %q", frames, p, want)
		}
		for _, frame := range frames {
			checkRefusal(t, frame.Parse(new(service.Operation)))
		}
	})
}

func FuzzQuery(f *testing.F) {
	for _, raw := range []string{
		"prefix=&limit=10&after=a%2Bb+c&values=false&separator=/&revision=9007199254740991&consistency=stale",
		"ttl=1.5d&wait=24h&owner=%FF&limit=1024", "add=-1&if_revision=0&lock=l&token=1", "ttl=lock&ttl=1s", "key=%&&initial",
		"kinds=lock,ack&from=1ms&prefix=a", "duration=2s&early=true",
	} {
		f.Add(raw, `W/"1", "2"`)
	}
	f.Fuzz(func(t *testing.T, raw, header string) {
		var q query
		q.parse(raw, 1<<params-1)
		want, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B")) // To us a semicolon is plain text.
		got := make(url.Values)
		for p := range params {
			if q.has(p) {
				got.Set(p.String(), q.values[p])
			}
		}
		if q.problem == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %q; want %q and %v", got, want, err)
		}

		for kind := range Kinds {
			var op service.Operation
			p := (&Request{Kind: kind, Name: "a", RawQuery: raw}).Parse(&op)
			if p == nil && q.problem != nil {
				t.Fatalf("%v takes what no route does: %v", kind, q.problem)
			}
			if a, ok := op.Command.(*command.Acquire); p == nil && ok && (a.TTL < command.MinTTL || a.TTL > command.MaxTTL || a.Wait < 0 || a.Wait > command.MaxWait) {
				t.Fatalf("%+v is out of range", a)
			}
			checkRefusal(t, p)
			checkRefusal(t, (&Request{Kind: kind, Name: "a", RawQuery: raw, IfMatch: header, IfNoneMatch: header}).Parse(new(service.Operation)))
		}
		_, watch := ParseWatch(raw, header)
		_, diagram := ParseDiagram(raw)
		_, _, recording := ParseRecording(raw)
		for _, p := range []*service.Problem{watch, diagram, recording} {
			checkRefusal(t, p)
		}
	})
}

// A plainEntry is a condition or an operation, as a library reads it.
type plainEntry struct {
	Op           string          `json:"op"`
	Key          string          `json:"key"`
	KeyBase64    []byte          `json:"key_base64"`
	Prefix       string          `json:"prefix"`
	PrefixBase64 []byte          `json:"prefix_base64"`
	Value        string          `json:"value"`
	ValueBase64  []byte          `json:"value_base64"`
	Revision     kv.Revision     `json:"revision"`
	By           int64           `json:"by"`
	TTL          json.RawMessage `json:"ttl"`
}

func (e plainEntry) has(key string, value []byte) bool {
	return key == e.Key+string(e.KeyBase64) && string(value) == e.Value+string(e.ValueBase64)
}

func (e plainEntry) is(op command.Op) bool {
	var span kv.Span
	if prefix := e.Prefix + string(e.PrefixBase64); prefix != "" {
		span = kv.Data.Key(prefix).AsPrefix()
	}
	timed := op.TTL >= command.MinTTL && op.TTL <= command.MaxTTL
	return e.has(op.Key, op.Value) && op.Kind == opKinds[e.Op] && op.Span == span && op.By == e.By &&
		(op.TTL == 0 || timed) && (e.TTL != nil) == (timed || op.Bind || op.SameOwner)
}

func FuzzStrictJSON(f *testing.F) {
	for _, body := range []string{
		`{"if":[{"key":"a","revision":0},{"key_base64":"/w==","value":"\ud83d\ude00\\ud800"}],"then":[{"op":"add","key":"n","by":-1}]}`,
		"\uFEFF" + `{"then":[{"op":"put","key":"a","value_base64":"","ttl":1e-1},{"op":"delete","prefix":"p/"}],"else":[{"op":"get","key":"a"}]}`,
		`{"else":[{"op":"put","key":"a","value":"","ttl":"7d"},{"op":"put","key":"b","value":"","ttl":"lock"}]}`,
		`{"if":[],"if":[]}`, `{"If":null}`, `{"then":[{"op":"get","key":"\udc00"}]}`, `{"then":[],}`, `{"then":[]`, `{}{}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		txn, p := parseTxn(body, true)
		if checkRefusal(t, p); p != nil {
			return
		}
		var want struct {
			If   []plainEntry `json:"if"`
			Then []plainEntry `json:"then"`
			Else []plainEntry `json:"else"`
		}
		slips, err := strictjson.UnmarshalStrict(bytes.TrimPrefix(body, []byte("\uFEFF")), &want)
		sameCondition := func(e plainEntry, c command.Condition) bool { return e.has(c.Key, c.Value) && e.Revision == c.Revision }
		if err != nil || slips != nil || !slices.EqualFunc(want.If, txn.If, sameCondition) ||
			!slices.EqualFunc(want.Then, txn.Then, plainEntry.is) || !slices.EqualFunc(want.Else, txn.Else, plainEntry.is) {
			t.Fatalf("got %+v; want %+v, with %v and %v", txn, want, err, slips)
		}
		// Broken Unicode must not be stored as the replacement character.
		written := bytes.Contains(body, []byte("\uFFFD")) || bytes.Contains(bytes.ToLower(body), []byte(`\ufffd`))
		for _, e := range slices.Concat(want.If, want.Then, want.Else) {
			if !written && strings.Contains(e.Key+e.Prefix+e.Value, "\uFFFD") {
				t.Fatalf("%+v has lost a character", e)
			}
		}
	})
}
