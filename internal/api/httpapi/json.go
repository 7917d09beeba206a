package httpapi

import (
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A buffer is JSON under construction. Each method appends a literal lead, such
// as `,"key":`, and then a value.
type buffer []byte

func (b buffer) raw(text string) buffer { return append(b, text...) }

func (b buffer) count(lead string, n int) buffer { return strconv.AppendInt(b.raw(lead), int64(n), 10) }

func (b buffer) flag(lead string, set bool) buffer { return strconv.AppendBool(b.raw(lead), set) }

func (b buffer) revision(lead string, r kv.Revision) buffer {
	return strconv.AppendUint(b.raw(lead), uint64(r), 10)
}

func (b buffer) seconds(lead string, d time.Duration) buffer {
	return strconv.AppendFloat(b.raw(lead), float64(d)/float64(time.Second), 'f', -1, 64)
}

// text takes valid UTF-8.
func (b buffer) text(lead, s string) buffer { return quote(b.raw(lead), s) }

// value appends the field that carries a value, after a comma.
func (b buffer) value(v []byte) buffer {
	if utf8.Valid(v) {
		return quote(b.raw(`,"value":`), v)
	}
	return b.base64(`,"value_base64":`, v)
}

// key appends the field that carries a key.
func (b buffer) key(name string) buffer {
	if utf8.ValidString(name) {
		return b.text(`"key":`, name)
	}
	return b.base64(`"key_base64":`, []byte(name))
}

func (b buffer) base64(lead string, v []byte) buffer {
	return append(base64.StdEncoding.AppendEncode(b.raw(lead).raw(`"`), v), '"')
}

// list takes elements that each begin with a comma.
func (b buffer) list(lead string, elements buffer) buffer {
	return append(b.raw(lead).raw("["), elements[min(1, len(elements)):]...).raw("]")
}

// element puts a comma before each element of a list but the first.
func (b buffer) element() buffer {
	if b[len(b)-1] == '[' {
		return b
	}
	return append(b, ',')
}

func quote[Text string | []byte](b buffer, s Text) buffer {
	return append(escape(append(b, '"'), s), '"')
}

// maxEscapeBytes is the length of \u0000.
const maxEscapeBytes = 6

// escapedLen returns how many bytes escape appends.
func escapedLen(text []byte) int {
	size := len(text)
	for _, c := range text {
		switch {
		case c == '"', c == '\\', c == '\n':
			size++
		case c < ' ':
			size += maxEscapeBytes - 1
		}
	}
	return size
}

func escape[Text string | []byte](b buffer, s Text) buffer {
	const hex = "0123456789abcdef"
	copied := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b, copied = append(b, s[copied:i]...), i+1
		switch c {
		case '"', '\\':
			b = append(b, '\\', c)
		case '\n':
			b = append(b, '\\', 'n')
		default:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(b, s[copied:]...)
}
