package service

import (
	"cmp"
	"context"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// Present sends the stream's keys as they were at the revision after which it begins. A scan
// must not wait for a client, so each piece is read by one of its own.
func (st *Stream) Present(ctx context.Context, encode Encoder, send func([]byte) error) *Problem {
	rest := &command.Range{Span: st.span, MaxBytes: pieceBytes}
	t := &transaction{ctx: ctx, caller: st.caller, Spool: st.s.newSpool(st.caller), Transaction: Transaction{
		Txn: &command.Txn{Then: []command.Op{{Kind: command.Select, Range: rest}}}, Encoder: func(command.OpKind) Encoder { return encode },
	}}
	for {
		answer, p := t.evaluate(st.after, 0, false)
		if p == nil && t.Len() > 0 {
			p = ProblemOf(send(t.Bytes()))
		}
		t.Close()
		if p = cmp.Or(ProblemOf(context.Cause(ctx)), p); p != nil || !answer.Results[0].Selection.More {
			return p
		}
		rest.Span = rest.Span.Above(answer.Results[0].Selection.Last)
	}
}
