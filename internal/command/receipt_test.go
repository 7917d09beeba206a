package command

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// bigValues has a large value under every key.
type bigValues struct{}

func (r bigValues) Head(k kv.Key) kv.Record {
	whole := r.Record(k)
	return whole.Head()
}

func (bigValues) Record(kv.Key) kv.Record { return kv.Record{Revision: 1, Value: make([]byte, 4096)} }

func TestFullReceiptsRefuseOnlyLargeKeyedAnswers(t *testing.T) {
	get, put := Write{Command: &Txn{Then: []Op{{Kind: Get, Key: "k"}}}}, Write{Command: &Single{Op: Op{Kind: Put, Key: "k"}}}
	for name, c := range map[string]struct {
		write Write
		kept  int
		want  Refusal
	}{
		"large, with room": {get.WithKey("a"), MaxReceiptBytes - 1, Accepted},
		"large":            {get.WithKey("a"), MaxReceiptBytes, ReceiptsFull},
		"large, unkeyed":   {get, MaxReceiptBytes, Accepted},
		"small":            {put.WithKey("a"), MaxReceiptBytes, Accepted},
	} {
		d := c.write.Decide(Env{Records: bigValues{}, Revision: 2, ReceiptBytes: c.kept})
		if d.Answer.Refusal != c.want || (d.Update == nil) != (c.want != Accepted) {
			t.Errorf("%s: refusal %d and update %v, want refusal %d", name, d.Answer.Refusal, d.Update != nil, c.want)
		}
	}
}
