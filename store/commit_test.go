package store

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

const commitTestKeys = 200

func (f *fixture) bolt() *boltDisk { return f.disk.Disk.(*boltDisk) }

func (f *fixture) putAll(value string) {
	for i := range commitTestKeys {
		f.put(fmt.Sprint(i), kv.Record{Value: fmt.Appendf(nil, "%-200s", value)})
	}
}

func (f *fixture) checkAll(read func(func(kv.Content)) error, value string) {
	f.t.Helper()
	must(f.t, read(func(s kv.Content) {
		for i := range commitTestKeys {
			if got := s.Record(kv.Data.Key(fmt.Sprint(i))).Value; string(got) != fmt.Sprintf("%-200s", value) {
				f.t.Fatalf("key %d is %.20q, want %q", i, got, value)
			}
		}
	}))
}

func (f *fixture) read(read func(kv.Content)) error {
	_, err := f.Read(read)
	return err
}

func TestNoCommitFollowsOneInDoubt(t *testing.T) {
	f := newFixture(t)
	f.putAll("old")
	f.flush(keepAll)
	f.putAll("new")
	disk := f.bolt()
	disk.transact = func(fill func(*bolt.Tx) error) error {
		must(t, disk.db.Update(fill))
		return syscall.EIO // The header is written, and its sync fails.
	}
	flush := f.BeginFlush(keepAll)
	wantError(t, flush.Commit(), syscall.EIO)
	before, err := os.ReadFile(f.path)
	must(t, err)

	disk.transact = disk.db.Update
	_, cutErr := f.Cut()
	for _, err := range []error{f.Err(), flush.Commit(), Create(disk), cutErr, f.read(func(kv.Content) {})} {
		wantError(t, err, ErrInDoubt)
		if errors.Is(err, datadir.ErrDamaged) {
			t.Errorf("a sound file is called damaged: %v", err)
		}
	}
	after, err := os.ReadFile(f.path)
	must(t, err)
	if !slices.Equal(before, after) {
		t.Error("the file was written after the commit in doubt")
	}
	f.reopen()
	f.checkAll(f.read, "new")
}

func TestACommitThatFailsBeforeItsHeaderIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	f.putAll("old")
	f.flush(keepAll)
	cut, err := f.Cut()
	must(t, err)
	closeCut := sync.OnceFunc(cut.Close)
	defer closeCut()

	db := f.bolt().db
	for round := range 3 {
		value := fmt.Sprint("round ", round)
		f.putAll(value)
		flush := f.BeginFlush(keepAll)
		db.MaxSize = 1 // The file cannot grow.
		for range 2 {
			wantError(t, flush.Commit(), bolterrors.ErrMaxSizeReached)
			f.checkAll(f.read, value)
		}
		db.MaxSize = 0
		must(t, flush.Commit())
		f.checkAll(f.read, value)
		f.checkAll(cut.Read, "old")
	}
	closeCut()
	f.reopen()
	f.checkAll(f.read, "round 2")
}
