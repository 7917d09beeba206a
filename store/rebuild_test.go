package store_test

import (
	"fmt"
	"iter"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

// A gaugedDisk notes the most entries that one commit has had.
type gaugedDisk struct {
	kv.Disk
	most int
}

func (d *gaugedDisk) Commit(writes iter.Seq2[kv.Key, []byte]) error {
	n := 0
	for range writes {
		n++
	}
	d.most = max(d.most, n)
	return d.Disk.Commit(writes)
}

func TestARebuildEndsInSmallCommits(t *testing.T) {
	const keys = 4000
	disk := new(memdisk.Disk)
	origin, gauged := memdisk.Open(t, new(memdisk.Disk)), &gaugedDisk{Disk: disk}
	testkit.Must(t, store.Create(disk))
	rebuild := testkit.Value(store.NewRebuild(gauged))
	defer rebuild.Close()
	for r := kv.Revision(1); r <= keys; r++ {
		record := kv.Record{Revision: r, Created: r, Version: 1}
		u := &kv.Update{Revision: r, Accesses: []kv.Access{{Key: kv.Data.Key(fmt.Sprint(r)), Effect: kv.Put, Record: record}}}
		u.Seal()
		testkit.Value(origin.Apply(u))
		testkit.Must(t, rebuild.Apply(store.Applied{Update: u, Digest: origin.Usage().Digest}))
	}
	testkit.Value(rebuild.Finish(func(r kv.Revision, _ kv.Rules) (kv.Revision, error) { return r + 1, nil }))
	if gauged.most > keys/8 {
		t.Errorf("a commit had %d entries, of %d keys", gauged.most, keys)
	}
	testkit.Value(memdisk.Open(t, disk).Read(func(got kv.Content) {
		if n := got.Count(kv.Data.All()); n != keys {
			t.Errorf("the disk has %d keys, want %d", n, keys)
		}
	}))
}
