package dump

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
	"unicode/utf8"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A line is an item as a list gives it.
type line struct {
	Key         *string `json:"key"`
	KeyBase64   *[]byte `json:"key_base64"`
	Value       *string `json:"value"`
	ValueBase64 *[]byte `json:"value_base64"`
	TTL         float64 `json:"ttl"`
	Lock        string  `json:"lock"`
	Lease       string  `json:"lease"`
	// More is on every line of an export but the last.
	More bool `json:"more"`

	// These belong to the cluster that the line came from, and are ignored.
	Revision uint64  `json:"revision"`
	Created  uint64  `json:"created"`
	Version  uint64  `json:"version"`
	TTLLeft  float64 `json:"ttl_left"`
}

func readLines(in io.Reader, summary *Summary, yield func(Entry) bool) error {
	lines, number := bufio.NewScanner(in), 1
	lines.Buffer(nil, maxEntryBytes)
	for ; lines.Scan(); number++ {
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		var l line
		e, err := l.parse(text)
		if err != nil {
			return fmt.Errorf(`line %d: %w; write one key on each line, as {"key":"a","value":"1"}`, number, err)
		}
		e.Line, summary.BrokenOff = number, l.More
		if !yield(e) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than any key and value can make it; check the file and its --format", number)
	}
	return lines.Err()
}

func (l *line) parse(text []byte) (Entry, error) {
	if err := decodeStrictly(text, l); err != nil {
		return Entry{}, err
	}
	key, badKey := either("key", l.Key, l.KeyBase64)
	value, badValue := either("value", l.Value, l.ValueBase64)
	if badKey != nil {
		return Entry{}, badKey
	}
	// A TTL beyond all bounds must not wrap around to a valid one.
	ttl := time.Duration(math.Round(min(max(l.TTL, -1), 1e9) * float64(time.Second)))
	return Entry{Key: string(key), Value: value, TTL: ttl, Tied: l.Lock != "" || l.Lease != ""}, badValue
}

func either(field string, text *string, binary *[]byte) ([]byte, error) {
	switch {
	case (text == nil) == (binary == nil):
		return nil, fmt.Errorf("it needs exactly one of %s and %[1]s_base64", field)
	case text != nil:
		return []byte(*text), nil
	}
	return *binary, nil
}

// decodeStrictly refuses all that the decoder would drop or alter in silence.
func decodeStrictly(text []byte, into *line) error {
	err := strictjson.Unmarshal(text, into, strictjson.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
	wrong, misread := errors.AsType[*strictjson.SemanticError](err)
	switch {
	case !utf8.Valid(text):
		return errors.New("it is not UTF-8; save the file as UTF-8, and give binary data in value_base64")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the field %.64q has a duplicate", syntax.JSONPointer.LastToken())
	case malformed:
		return plainly(syntax.Err)
	case errors.Is(err, strictjson.ErrUnknownName):
		return fmt.Errorf("the field %.64q is unknown", wrong.JSONPointer.LastToken())
	case misread && wrong.Err != nil:
		return fmt.Errorf("the field %s: %w", wrong.JSONPointer.LastToken(), wrong.Err)
	case misread:
		return mistyped(wrong.JSONPointer.LastToken(), kinds[wrong.JSONKind])
	}
	return err
}

var kinds = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "bool", 'f': "bool", '[': "array", '{': "object"}

func mistyped(field, kind string) error {
	if field == "" {
		return fmt.Errorf("it is a JSON %s, and not an object", kind)
	}
	return fmt.Errorf("the field %s cannot be a JSON %s", field, kind)
}

// plainly rewords an error of a JSON decoder, which speaks of Go's types.
func plainly(err error) error {
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case ok:
		return mistyped(wrong.Field, wrong.Value)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut off")
	}
	return err
}
