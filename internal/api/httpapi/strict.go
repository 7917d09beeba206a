package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// A decoder walks a JSON document. It refuses what json.Unmarshal lets pass:
// fields that are repeated, null or in the wrong case, and broken Unicode, which
// would be stored as U+FFFD. It stops at the first problem.
type decoder struct {
	tokens *json.Decoder
	// path leads to the present value, as in then[2].key.
	path    []step
	problem *service.Problem
}

// A step is a field or, if that is empty, an index.
type step struct {
	field string
	index int
}

// escapes matches each escape that matters, and captures a lone surrogate.
var escapes = regexp.MustCompile(`(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))`)

func newDecoder(body []byte) *decoder {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	d := &decoder{tokens: json.NewDecoder(bytes.NewReader(body))}
	d.tokens.UseNumber()
	if !utf8.Valid(body) || hasLoneSurrogate(body) {
		d.fail("is not valid UTF-8; send binary data as key_base64 or value_base64")
	}
	return d
}

func hasLoneSurrogate(body []byte) bool {
	for {
		match := escapes.FindSubmatchIndex(body)
		if match == nil || match[2] >= 0 {
			return match != nil
		}
		body = body[match[1]:]
	}
}

func (d *decoder) fail(format string, args ...any) {
	d.refuse(service.BadRequest.Because(format, args...))
}

// refuse records p, if it is the first problem, and says where it lies.
func (d *decoder) refuse(p *service.Problem) {
	if d.problem != nil || p == nil {
		return
	}
	var where string
	for _, s := range d.path {
		if s.field != "" {
			where += "." + s.field
		} else {
			where += fmt.Sprintf("[%d]", s.index)
		}
	}
	if where == "" {
		where = "the body"
	}
	d.problem = p.Code.Because("%s: %s", strings.TrimPrefix(where, "."), p.Detail)
}

func (d *decoder) next() json.Token {
	if d.problem != nil {
		return nil
	}
	token, err := d.tokens.Token()
	if err != nil {
		d.fail("malformed JSON near byte %d (%v); send one whole JSON object", d.tokens.InputOffset(), err)
	}
	return token
}

func (d *decoder) more() bool { return d.problem == nil && d.tokens.More() }

// object calls read for each field, which must consume the field's value. It
// returns the fields that were given.
func (d *decoder) object(known []string, read func(field string)) (given []string) {
	if d.next() != json.Delim('{') {
		d.fail("expected an object")
	}
	for d.more() {
		field, _ := d.next().(string)
		if !slices.Contains(known, field) {
			d.fail("the field %.64q is unknown; the fields are %s", field, strings.Join(known, ", "))
		} else if slices.Contains(given, field) {
			d.fail("the field %s is repeated; give it once", field)
		}
		given = append(given, field)
		d.within(step{field: field}, func() { read(field) })
	}
	d.next()
	return given
}

// list calls read for each element, which must consume it.
func (d *decoder) list(read func()) {
	if d.next() != json.Delim('[') {
		d.fail("expected a list")
	}
	for i := 0; d.more(); i++ {
		d.refuse(service.CheckLength(i + 1))
		d.within(step{index: i}, read)
	}
	d.next()
}

func (d *decoder) within(s step, read func()) {
	d.path = append(d.path, s)
	read()
	d.path = d.path[:len(d.path)-1]
}

func (d *decoder) text() string {
	s, ok := d.next().(string)
	if !ok {
		d.fail("expected a string")
	}
	return s
}

// number returns a number as it was written, or "" for any other value.
func (d *decoder) number() string {
	n, _ := d.next().(json.Number)
	return string(n)
}

func (d *decoder) end() *service.Problem {
	if _, err := d.tokens.Token(); !errors.Is(err, io.EOF) {
		d.fail("more follows the JSON object; send only one")
	}
	return d.problem
}
