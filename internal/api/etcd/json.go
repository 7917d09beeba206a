package etcd

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"runtime"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// pieceBytes is about how much JSON is made at a time. Base64 needs a multiple of three.
const pieceBytes = 6 << 10

// A transcoder turns an encoded answer into the JSON that package protojson would make of it,
// in pieces. So an answer takes no more memory as JSON, however large it is and however many
// clients share it. The fields must be in order, and of the kinds that etcd's answers have.
type transcoder struct {
	from  *mem.Reader
	to    io.Writer
	piece []byte
	raw   [pieceBytes]byte
	err   error
}

// writeJSON writes an answer between two texts.
func writeJSON(to io.Writer, before string, kind protoreflect.MessageDescriptor, answer mem.BufferSlice, after string) error {
	t := transcoder{from: answer.Reader(), to: to, piece: []byte(before)}
	defer t.from.Close()
	t.message(kind, answer.Len())
	t.text(after)
	t.flush(0)
	return t.err
}

func (t *transcoder) text(s string) { t.piece = append(t.piece, s...) }

func (t *transcoder) flush(atLeast int) {
	if len(t.piece) >= atLeast && t.err == nil {
		_, t.err = t.to.Write(t.piece)
		t.piece = t.piece[:0]
	}
}

// varint and read cannot fail, since the answer has been encoded here.
func (t *transcoder) varint() uint64 {
	n, _ := binary.ReadUvarint(t.from)
	return n
}

func (t *transcoder) read(into []byte) []byte {
	_, _ = t.from.Read(into)
	return into
}

func (t *transcoder) message(kind protoreflect.MessageDescriptor, size int) {
	var last protoreflect.FieldDescriptor
	comma, closing := "", ""
	t.text("{")
	for end := t.from.Remaining() - size; t.from.Remaining() > end && t.err == nil; comma = "," {
		number, _ := protowire.DecodeTag(t.varint())
		if field := kind.Fields().ByNumber(number); field == last {
			t.text(comma)
		} else {
			t.text(closing + comma + `"` + field.TextName() + `":`)
			last, closing = field, ""
			if field.IsList() {
				t.text("[")
				closing = "]"
			}
		}
		t.value(last, t.varint())
		t.flush(pieceBytes)
	}
	t.text(closing + "}")
}

// value takes n for the field's number, or else for its length.
func (t *transcoder) value(field protoreflect.FieldDescriptor, n uint64) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		t.message(field.Message(), int(n))
	case protoreflect.BytesKind:
		t.text(`"`)
		for left := int(n); left > 0 && t.err == nil; left -= pieceBytes {
			t.piece = base64.StdEncoding.AppendEncode(t.piece, t.read(t.raw[:min(left, pieceBytes)]))
			t.flush(pieceBytes)
		}
		t.text(`"`)
	case protoreflect.StringKind:
		quoted, _ := json.Marshal(string(t.read(make([]byte, n)))) // Every string has its JSON.
		t.piece = append(t.piece, quoted...)
	case protoreflect.EnumKind:
		t.piece = fmt.Appendf(t.piece, "%q", field.Enum().Values().ByNumber(protoreflect.EnumNumber(n)).Name())
	case protoreflect.BoolKind:
		t.piece = fmt.Append(t.piece, n != 0)
	case protoreflect.Int64Kind:
		t.piece = fmt.Appendf(t.piece, `"%d"`, int64(n))
	case protoreflect.Uint64Kind:
		t.piece = fmt.Appendf(t.piece, `"%d"`, n)
	default:
		t.piece = fmt.Append(t.piece, int64(n))
	}
}

// A pacedWriter has each piece after the first made in a turn, which it gives up while it waits for
// its client. Hundreds of answers that are made at once would keep the event loop from its core.
type pacedWriter struct {
	to   io.Writer
	turn budget.Loan
}

func (w *pacedWriter) Write(piece []byte) (int, error) {
	w.turn.Repay()
	n, err := w.to.Write(piece)
	if len(piece) >= pieceBytes { // Else it was the last.
		w.turn.Await(context.Background(), 1)
		runtime.Gosched()
	}
	return n, err
}
