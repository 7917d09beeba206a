package httpapi

import (
	"encoding/base64"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// pieceBytes is the most that is escaped for one write.
const pieceBytes = 64 << 10

// A Result is the answer to one request.
type Result struct {
	Status int
	// Problem is set if the body tells of one.
	Problem *service.Problem
	// Revision and Decided are the outcome's.
	Revision kv.Revision
	Decided  bool
	// ETag is the key's revision, or zero.
	ETag kv.Revision
	// Body is JSON, unless Raw is set. Then it is a value that the store shares.
	Body []byte
	Raw  bool
	// gaps are the values that Body leaves out, in order. Escaping can make a value
	// six times as large, so a large one is escaped piece by piece as it is sent.
	gaps []gap
}

// A gap is a value that belongs at an offset of the body, where it takes size bytes.
type gap struct {
	at, size int
	value    []byte
	text     bool
}

// value is buffer.value for the body of r, which it keeps small.
func (r *Result) value(b buffer, v []byte) buffer {
	if len(b)+maxEscapeBytes*len(v) <= budget.SmallBytes {
		return b.value(v)
	}
	g := gap{value: v, text: utf8.Valid(v)}
	if g.text {
		b, g.size = b.raw(`,"value":"`), escapedLen(v)
	} else {
		b, g.size = b.raw(`,"value_base64":"`), base64.StdEncoding.EncodedLen(len(v))
	}
	g.at = len(b)
	r.gaps = append(r.gaps, g)
	return b.raw(`"`)
}

// Len returns the length of the whole body.
func (r *Result) Len() int {
	size := len(r.Body)
	for _, g := range r.gaps {
		size += g.size
	}
	return size
}

// Send writes the whole body. Beside the values, it holds a piece that is about as
// large as they are, or as pieceBytes if that is less.
func (r *Result) Send(w io.Writer) error {
	const step = 3 * 256 // Base64 encodes three bytes at a time.
	var piece buffer
	from, room := 0, 0
	for _, g := range r.gaps {
		piece, from = append(piece, r.Body[from:g.at]...), g.at
		room = min(room+len(g.value), pieceBytes)
		for part := range slices.Chunk(g.value, step) {
			if g.text {
				piece = escape(piece, part)
			} else {
				piece = base64.StdEncoding.AppendEncode(piece, part)
			}
			if len(piece) >= max(room, budget.SmallBytes) {
				if _, err := w.Write(piece); err != nil {
					return err
				}
				piece = piece[:0]
			}
		}
	}
	rest := r.Body[from:]
	if len(piece) > 0 {
		rest = append(piece, rest...)
	}
	_, err := w.Write(rest)
	return err
}
