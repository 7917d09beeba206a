package service

import (
	"bytes"
	"cmp"
	"io"
	"math"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// maxGathering is how many streams copy their present keys at once, since each renders
// whole values. The rest wait their turn, which depends on no client.
const maxGathering = 8

// Present calls send with the stream's keys at one revision, after which the stream then begins.
func (st *Stream) Present(encode Encoder, send func(io.Reader)) *Problem {
	spool := st.s.newSpool(st.caller, pieceBytes, math.MaxInt)
	defer spool.Close()
	spool.encode = encode
	p := st.gather(spool)
	if p == nil { // A section is copied in pieces, each of which has its own time to be sent.
		send(io.NewSectionReader(bytes.NewReader(spool.Bytes()), 0, int64(spool.Len())))
	}
	return p
}

func (st *Stream) gather(into *Spool) *Problem {
	defer st.s.gathering.enter().leave()
	cut, err := st.s.node.Store().Cut()
	if err != nil {
		return ProblemOf(err)
	}
	defer cut.Close()
	st.after = cut.Revision()
	err = cut.Read(func(records kv.Content) { (&command.Range{Span: st.filter.Span()}).Read(records, into) })
	return cmp.Or(ProblemOf(err), into.finish())
}
