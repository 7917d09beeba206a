package service

import (
	"bytes"
	"cmp"
	"context"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// Present sends the stream's keys as they were at the revision after which it begins. A scan
// must not wait for a client, so each piece is read by one of its own.
func (st *Stream) Present(ctx context.Context, encode Encoder, send func([]byte) error) *Problem {
	memory := st.s.limits.AnswerBytes.Loan(st.caller.Name)
	defer memory.Repay()
	for rest := st.span; !rest.Empty(); {
		piece, lacks, err := st.readPiece(ctx, &rest, encode, &memory)
		if err == nil && len(piece) > 0 {
			err = send(piece)
		}
		memory.Repay()
		if err == nil && len(piece) == 0 && !memory.Await(ctx, lacks) && ctx.Err() == nil {
			return NoRoom(&memory)
		}
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return ProblemOf(err)
		}
	}
	return nil
}

// readPiece takes keys from the start of rest. If memory ends the piece, it returns how much it lacked.
func (st *Stream) readPiece(ctx context.Context, rest *kv.Span, encode Encoder, memory *budget.Loan) (piece []byte, lacks int, err error) {
	cut, err := st.s.scan(ctx, st.caller)
	if err != nil {
		return nil, 0, err
	}
	defer cut.Close()
	err = cut.ReadAt(st.after, func(records kv.Content) {
		for k, r := range records.Range(*rest) {
			longer := encode(piece, k.Name(), r)
			if !memory.Hold(len(longer)) {
				piece, lacks = bytes.Clone(piece), len(longer)
				return
			}
			if piece, rest.From = longer, k.Next(); len(piece) >= pieceBytes {
				return
			}
		}
		rest.From = rest.To
	})
	return piece, lacks, err
}
