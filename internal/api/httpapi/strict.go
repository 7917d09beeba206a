package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// A decoder walks a JSON document. It refuses what json.Unmarshal lets pass:
// fields that are repeated, null or in the wrong case, and broken Unicode, which
// would be stored as U+FFFD. It stops at the first problem.
type decoder struct {
	tokens *jsontext.Decoder
	// path leads to the present value, as in then[2].key.
	path    []step
	problem *service.Problem
}

// A step is a field or, if that is empty, an index.
type step struct {
	field string
	index int
}

func newDecoder(body []byte) *decoder {
	// A Buffer is read in place. Repeated fields are left to object, which says more of them.
	in := bytes.NewBuffer(bytes.TrimPrefix(body, []byte("\uFEFF")))
	return &decoder{tokens: jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true))}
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

// next returns a token that is valid until the next call.
func (d *decoder) next() jsontext.Token {
	if d.problem != nil {
		return jsontext.Null
	}
	token, err := d.tokens.ReadToken()
	if err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = syntax.Err
		}
		d.fail("malformed JSON near byte %d (%v); send one whole JSON object in UTF-8, with binary data as key_base64 or value_base64", d.tokens.InputOffset(), err)
		return jsontext.Null
	}
	return token
}

// more reports whether anything comes before a closing bracket. If that is malformed, next says how.
func (d *decoder) more() bool {
	if d.problem != nil {
		return false
	}
	kind := d.tokens.PeekKind()
	return kind != '}' && kind != ']'
}

// object calls read for each field, which must consume the field's value. It
// returns the fields that were given.
func (d *decoder) object(known []string, read func(field string)) (given []string) {
	if d.next().Kind() != '{' {
		d.fail("expected an object")
	}
	given = make([]string, 0, 4)
	for d.more() {
		field := d.next().String()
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
	if d.next().Kind() != '[' {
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
	token := d.next()
	if token.Kind() != '"' {
		d.fail("expected a string")
	}
	return token.String()
}

// number returns a number as it was written, or "" for any other value.
func (d *decoder) number() string {
	if token := d.next(); token.Kind() == '0' {
		return token.String()
	}
	return ""
}

func (d *decoder) end() *service.Problem {
	if _, err := d.tokens.ReadToken(); !errors.Is(err, io.EOF) {
		d.fail("more follows the JSON object; send only one")
	}
	return d.problem
}
