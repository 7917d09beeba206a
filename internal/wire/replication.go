package wire

import (
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// Update carries a new update from its origin.
type Update struct{ Update *kv.Update }

// Ack tells every member how far its sender has come.
type Ack struct {
	// Received and Durable hold, by the rank of each origin, the last of its
	// updates that has arrived and the last that is on disk.
	Received, Durable []kv.Revision
}

// Lock carries a message between two instances of a lock strategy.
type Lock struct{ lockmgr.Message }

func (*Update) Kind() Kind { return KindUpdate }
func (*Ack) Kind() Kind    { return KindAck }
func (*Lock) Kind() Kind   { return KindLock }

func (m *Update) code(c *codec.Coder) { kv.CodeUpdate(c, &m.Update) }

func (m *Ack) code(c *codec.Coder) {
	codec.Uints(c, &m.Received)
	codec.Uints(c, &m.Durable)
	if len(m.Received) != len(m.Durable) {
		c.Fail()
	}
}

func (m *Lock) code(c *codec.Coder) { codeLock(c, &m.Message) }
