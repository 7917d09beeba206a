package cli

import (
	"fmt"
	"iter"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
)

// A preview prints the changes of a dry run with their values. A diff keeps none of the present
// ones, so it lists the keys beside the changes, which come in order: the writes, and then the deletes.
type preview struct {
	*remote
	list func() iter.Seq2[client.Item, error]

	next func() (client.Item, error, bool)
	stop func()
	// asked is the last key looked for, and ahead the first item that is not below it.
	asked string
	ahead client.Item
}

type contentJSON struct {
	dump.ValueJSON
	TTL float64 `json:"ttl,omitempty"`
}

func (p *preview) show(c reconcile.Change) error {
	text := fmt.Sprintf("%v\t%s\n", c.Action, printable(c.Key))
	side := func(sign string, value []byte, ttl time.Duration) *contentJSON {
		text += "\t" + sign + " " + printable(string(value))
		if len(value) == 0 {
			text += `""`
		}
		if ttl > 0 {
			text += fmt.Sprintf("\tTTL %v", ttl)
		}
		text += "\n"
		return &contentJSON{dump.ValueOf(value), ttl.Seconds()}
	}
	row := struct {
		actionJSON
		Old *contentJSON `json:"old,omitempty"`
		New *contentJSON `json:"new,omitempty"`
	}{actionJSON: actionOf(c)}
	if err := p.seek(c.Key); err != nil {
		return err
	}
	if c.Action != reconcile.Create && p.ahead.Key == c.Key {
		row.Old = side("-", p.ahead.Value, p.ahead.TTL)
	}
	if c.Action != reconcile.Delete {
		row.New = side("+", c.Value, c.TTL)
	}
	return p.print(row, "%s", text)
}

func (p *preview) seek(key string) (err error) {
	if p.next == nil || key < p.asked {
		p.close()
		p.next, p.stop = iter.Pull2(p.list())
		p.ahead = client.Item{}
	}
	p.asked = key
	for more := true; more && err == nil && p.ahead.Key < key; {
		p.ahead, err, more = p.next()
	}
	return err
}

func (p *preview) close() {
	if p.stop != nil {
		p.stop()
	}
}
