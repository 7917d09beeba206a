package reconcile

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/command"
)

// ErrOvertaken means that a key which needed no write has changed since the diff was
// made, or that one which needs a write never stands still. That transaction wrote nothing.
var ErrOvertaken = errors.New("another client has changed the keys meanwhile")

const (
	// maxTries is how often a batch is sent while other clients write its keys.
	maxTries = 50
	// frameBytes is room for what surrounds a transaction's lists.
	frameBytes = 32
	// revisionBytes is room for a revision that grows, and for two commas.
	revisionBytes = 24
)

// A sighting is a key as the cluster had it. The zero sighting is of an absent key.
type sighting struct {
	revision   client.Revision
	valueBytes int
}

func sightingOf(item client.Item) sighting { return sighting{item.Revision, item.Size} }

// A guard is the condition that a key is still as it was seen.
type guard struct {
	key  string
	seen sighting
}

func (g guard) encode() []byte {
	text := appendField(append(make([]byte, 0, len(g.key)+frameBytes), '{'), "key", g.key)
	return append(strconv.AppendUint(append(text, `,"revision":`...), uint64(g.seen.revision), 10), '}')
}

// encode does the client's work, since transactions are filled up to a limit on their
// encoded size.
func (c Change) encode() []byte {
	text := make([]byte, 0, len(c.Key)+len(c.Value)+2*frameBytes)
	if c.Action == Delete {
		return append(appendField(append(text, `{"op":"delete",`...), "key", c.Key), '}')
	}
	text = appendField(append(text, `{"op":"put",`...), "key", c.Key)
	text = appendField(append(text, ','), "value", c.Value)
	if c.TTL > 0 {
		text = strconv.AppendFloat(append(text, `,"ttl":`...), c.TTL.Seconds(), 'f', -1, 64)
	}
	return append(text, '}')
}

// appendField gives a key or a value as text, or in base64 if it is not UTF-8 or its escapes take more room.
func appendField[Bytes string | []byte](to []byte, name string, content Bytes) []byte {
	to = append(append(to, '"'), name...)
	text, err := jsontext.AppendQuote(append(to, `":`...), content)
	if err == nil && len(text)-len(to) <= len(`_base64":""`)+base64.StdEncoding.EncodedLen(len(content)) {
		return text
	}
	return append(base64.StdEncoding.AppendEncode(append(to, `_base64":"`...), []byte(content)), '"')
}

// A step is a change within a transaction. It runs only while its key is at a revision
// at which it was seen not to be tied.
type step struct {
	guard
	action Action
	op     []byte
	// moved is set once another client has written the key, and tied if it has tied it.
	moved, tied bool
}

// A batch is one transaction.
type batch struct {
	steps []*step
	// kept has further conditions.
	kept [][]byte
	// bytes is its size as JSON, and namedBytes that of the stored values of its keys.
	bytes, namedBytes int
}

// makeRoom reports whether the transaction can take one more guard, and op with it.
func (b *batch) makeRoom(g guard, op []byte) bool {
	bytes, named := b.bytes+len(g.encode())+revisionBytes+len(op), b.namedBytes+g.seen.valueBytes
	if len(b.steps)+len(b.kept) == command.MaxTxnItems || bytes+frameBytes > command.MaxTxnBytes || named > command.MaxNamedBytes {
		return false
	}
	b.bytes, b.namedBytes = bytes, named
	return true
}

// add reports whether the step fits. It always fits an empty batch.
func (b *batch) add(s *step) bool {
	fits := b.makeRoom(s.guard, s.op)
	if fits {
		b.steps = append(b.steps, s)
	}
	return fits
}

// require adds as many of the guards as fit.
func (b *batch) require(guards []guard) {
	for _, g := range guards {
		if b.makeRoom(g, nil) {
			b.kept = append(b.kept, g.encode())
		}
	}
}

// commit writes the steps, but for those whose keys have been tied meanwhile. If that
// is all of them, the revision is zero.
func (b *batch) commit(ctx context.Context, c *client.Client, options []client.WriteOption) (client.Revision, error) {
	for range maxTries {
		conditions, ops := slices.Clone(b.kept), [][]byte(nil)
		for _, s := range b.steps {
			if !s.tied {
				conditions, ops = append(conditions, s.encode()), append(ops, s.op)
			}
		}
		if ops == nil {
			return 0, nil
		}
		comma := []byte(",")
		txn := slices.Concat([]byte(`{"if":[`), bytes.Join(conditions, comma), []byte(`],"then":[`), bytes.Join(ops, comma), []byte("]}"))
		answer, err := c.TxnJSON(ctx, txn, options...)
		if err != nil {
			return 0, err
		}
		var outcome struct {
			Succeeded bool            `json:"succeeded"`
			Revision  client.Revision `json:"revision"`
		}
		if err := json.Unmarshal(answer, &outcome); err != nil || outcome.Succeeded {
			return outcome.Revision, err
		}
		if err := b.lookAgain(ctx, c); err != nil {
			return 0, err
		}
	}
	return 0, ErrOvertaken
}

// lookAgain finds out which keys other clients have written. Those that have moved before
// are read last, so that they have the least time to move again.
func (b *batch) lookAgain(ctx context.Context, c *client.Client) error {
	var quiet, busy []*step
	for _, s := range b.steps {
		if !s.moved {
			quiet = append(quiet, s)
		} else if !s.tied {
			busy = append(busy, s)
		}
	}
	found := false
	for _, s := range slices.Concat(quiet, busy) {
		var now client.Item
		for item, err := range Only(s.key, c.List(ctx, s.key, client.KeysOnly())) {
			if err != nil {
				return err
			}
			now = item
		}
		if now.Revision != s.seen.revision {
			s.seen, s.moved, s.tied, found = sightingOf(now), true, now.Tied(), true
		}
	}
	if !found && b.kept != nil {
		return ErrOvertaken
	}
	return nil
}
