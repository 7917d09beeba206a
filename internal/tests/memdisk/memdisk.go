// Package memdisk keeps a store's disk in memory.
package memdisk

import (
	"context"
	"iter"
	"testing"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// Open returns the store on a disk, which it creates if the disk is empty.
func Open(t testing.TB, d *Disk) *store.Store {
	t.Helper()
	if d.entries.Len() == 0 {
		if err := store.Create(d); err != nil {
			t.Fatal(err)
		}
	}
	s, err := store.Open(d)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A Disk is a kv.Disk. The zero Disk is empty.
type Disk struct{ entries btree.Map[kv.Key, []byte] }

func (*Disk) Name() string { return "the simulated disk" }

func (*Disk) Close() error { return nil }

func (*Disk) Verify(context.Context) error { return nil }

func (*Disk) FreeBytes() int64 { return 0 }

func (m *Disk) Commit(writes iter.Seq2[kv.Key, []byte]) error {
	for k, value := range writes {
		if value == nil {
			m.entries.Delete(k)
		} else {
			m.entries.Set(k, value)
		}
	}
	return nil
}

func (m *Disk) Image() (kv.Image, error) { return image{m.entries.Copy()}, nil }

type image struct{ entries *btree.Map[kv.Key, []byte] }

func (image) Close() {}

func (image) Bytes() int64 { return 0 }

func (i image) Get(k kv.Key) []byte {
	value, _ := i.entries.Get(k)
	return value
}

func (i image) Before(above kv.Key) (last kv.Key, value []byte) {
	i.entries.Descend(above, func(k kv.Key, v []byte) bool {
		if k != above && k.Space() == above.Space() {
			last, value = k, v
		}
		return k == above
	})
	return last, value
}

func (i image) Seek(from kv.Key) kv.Cursor {
	space := from.Space()
	return func() (next kv.Key, value []byte) {
		i.entries.Ascend(from, func(k kv.Key, v []byte) bool {
			if k.Space() == space {
				next, value, from = k, v, k+"\x00"
			}
			return false
		})
		return next, value
	}
}
