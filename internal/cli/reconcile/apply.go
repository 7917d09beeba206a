package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// ErrOvertaken means that a key which needed no write has changed since the plan was
// made. Nothing was written.
var ErrOvertaken = errors.New("another client has changed the keys meanwhile")

type condition struct {
	dump.KeyJSON
	Revision client.Revision `json:"revision"`
}

type operation struct {
	Op string `json:"op"`
	dump.KeyJSON
	dump.ValueJSON
	TTL float64 `json:"ttl,omitempty"`
}

// encode does the client's work, since transactions are filled up to a limit on their
// encoded size.
func encode(a Action, e dump.Entry) ([]byte, error) {
	op := operation{Op: "put", KeyJSON: dump.KeyOf(e.Key), TTL: e.TTL.Seconds()}
	switch {
	case a == Delete:
		op.Op = "delete"
	case utf8.Valid(e.Value):
		op.Text = new(string(e.Value))
		text, err := json.Marshal(op)
		if len(text) <= base64.StdEncoding.EncodedLen(command.MaxKeyBytes+len(e.Value)) || len(e.Value) == 0 {
			return text, err
		}
		fallthrough // Its escapes take more room than base64.
	default:
		op.Text, op.Binary = nil, e.Value
	}
	return json.Marshal(op)
}

// A batch is the operations of one transaction.
type batch struct {
	ops   [][]byte
	bytes int
}

// frameBytes is room for what surrounds a transaction's lists.
const frameBytes = 32

func (b *batch) fits(moreBytes int) bool { return b.bytes+moreBytes+frameBytes <= command.MaxTxnBytes }

// Progress hears how a plan is carried out.
type Progress interface {
	// Split is called before the first write, if one transaction cannot hold all changes.
	Split()
	// Wrote is called after each transaction.
	Wrote(keys int, at client.Revision)
}

// A sender has one transaction under way at most, so the next is encoded meanwhile
// and none follows one that has failed.
type sender struct {
	client   *client.Client
	options  []client.WriteOption
	progress Progress
	sending  sync.WaitGroup
	err      error
}

func (s *sender) send(ctx context.Context, conditions []byte, ops [][]byte) error {
	body := slices.Concat([]byte(`{"if":`), conditions, []byte(`,"then":[`), bytes.Join(ops, []byte(",")), []byte("]}"))
	if err := s.wait(); err != nil {
		return err
	}
	s.sending.Go(func() {
		var at client.Revision
		if at, s.err = commit(ctx, s.client, body, s.options); s.err == nil {
			s.progress.Wrote(len(ops), at)
		}
	})
	return nil
}

func (s *sender) wait() error {
	s.sending.Wait()
	return s.err
}

// Apply writes the changes: in one transaction if they fit, and else in as few as do.
func (p *Plan) Apply(ctx context.Context, c *client.Client, progress Progress, options ...client.WriteOption) error {
	s := &sender{client: c, options: options, progress: progress}
	err := p.sendAll(ctx, s)
	return cmp.Or(s.wait(), err)
}

func (p *Plan) sendAll(ctx context.Context, s *sender) error {
	var b batch
	split, none := false, []byte("[]")
	err := p.Each(func(a Action, e dump.Entry) error {
		op, err := encode(a, e)
		if err == nil && (len(b.ops) == command.MaxTxnItems || !b.fits(len(op))) {
			if !split {
				if err := p.checkAccess(ctx, s.client); err != nil {
					return err
				}
				split = true
				s.progress.Split()
			}
			err, b = s.send(ctx, none, b.ops), batch{}
		}
		b.ops, b.bytes = append(b.ops, op), b.bytes+len(op)+1
		return err
	})
	if err != nil || len(b.ops) == 0 {
		return err
	}
	// Without these conditions, two runs at once could leave a mixture of their targets.
	kept, err := json.Marshal(p.kept)
	if err != nil {
		return err
	}
	if split || p.kept == nil || !b.fits(len(kept)) {
		return s.send(ctx, none, b.ops)
	}
	return s.send(ctx, kept, b.ops)
}

// checkAccess refuses the changes whole if the token may not make one of them. The
// cluster would refuse only the transaction that has it, after the earlier ones.
func (p *Plan) checkAccess(ctx context.Context, c *client.Client) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	var grants []auth.Grant
	for _, g := range status.Access.Grants {
		grants = append(grants, auth.Grant(g))
	}
	caller := auth.NewCaller("", grants...)
	if caller.Unlimited() {
		return nil
	}
	return p.Each(func(_ Action, e dump.Entry) error {
		if !caller.May(auth.Write, e.Key) {
			return fmt.Errorf("this token may not write %v; use one that may\nNothing was written", e)
		}
		return nil
	})
}

func commit(ctx context.Context, c *client.Client, txn []byte, options []client.WriteOption) (client.Revision, error) {
	answer, err := c.TxnJSON(ctx, txn, options...)
	if err != nil {
		return 0, err
	}
	var outcome struct {
		Succeeded bool
		Revision  client.Revision
	}
	if err := json.Unmarshal(answer, &outcome); err != nil {
		return 0, err
	}
	if !outcome.Succeeded {
		return 0, ErrOvertaken
	}
	return outcome.Revision, nil
}
