package store

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

var keepAll, keepNothing = Retention{Bytes: 1 << 30}, Retention{Needed: kv.MaxRevision}

var must = testkit.Must

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// A testDisk is bbolt without fsync, and with a hook after each commit.
type testDisk struct {
	kv.Disk
	full      bool
	committed func()
}

func (d *testDisk) Commit(writes iter.Seq2[kv.Key, []byte]) error {
	if d.full {
		return syscall.ENOSPC
	}
	err := d.Disk.Commit(writes)
	if d.committed != nil {
		d.committed()
	}
	return err
}

func openDisk(path string) (*testDisk, error) {
	disk, err := OpenBolt(path, "the test store", 1<<20)
	if err != nil {
		return nil, err
	}
	db := disk.(*boltDisk).db
	db.NoSync = true
	db.AllocSize = 64 << 10 // So that the file's size follows its content.
	return &testDisk{Disk: disk}, nil
}

// A fixture is a store in a file of its own.
type fixture struct {
	*Store
	t    testing.TB
	path string
	disk *testDisk
}

func newFixture(t testing.TB) *fixture { return filled(t, Create) }

func filled(t testing.TB, fill func(kv.Disk) error) *fixture {
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "store")}
	disk, err := openDisk(f.path)
	must(t, err)
	must(t, errors.Join(fill(disk), disk.Close()))
	f.open()
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func loaded(t testing.TB, snapshot []byte, skip kv.Revision) *fixture {
	return filled(t, func(disk kv.Disk) error {
		_, err := source(snapshot).Load(disk, skipping(skip))
		return err
	})
}

func source(data []byte) Source { return Source{Name: "the copy", Reader: bytes.NewReader(data)} }

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.disk, err = openDisk(f.path)
	must(f.t, err)
	f.Store, err = Open(f.disk)
	must(f.t, err)
}

func (f *fixture) reopen() {
	must(f.t, f.Close())
	f.open()
}

func (f *fixture) flush(keep Retention) { must(f.t, f.BeginFlush(keep).Commit()) }

func (f *fixture) purgeOnce() {
	_, err := f.Purge()
	must(f.t, err)
}

// apply stamps u with the next revision, and applies it.
func (f *fixture) apply(u kv.Update) kv.Outcome {
	u.Revision = f.Revision() + 1
	u.Seal()
	outcome, err := f.Apply(&u)
	must(f.t, err)
	return outcome
}

func (f *fixture) putting(name string, r kv.Record) kv.Access {
	old, _, err := f.Get(kv.Data.Key(name))
	must(f.t, err)
	return kv.Access{Key: kv.Data.Key(name), Read: old.Revision, Effect: kv.Put, Record: r}
}

func (f *fixture) put(name string, r kv.Record) {
	f.apply(kv.Update{Accesses: []kv.Access{f.putting(name, r)}})
}

func (f *fixture) dump(write func(*Cut, io.Writer) error) []byte {
	cut, err := f.Cut()
	must(f.t, err)
	defer cut.Close()
	var out bytes.Buffer
	must(f.t, write(cut, &out))
	return out.Bytes()
}

// valueBytes returns the size of the values in blocks, and how much of that the ledgers call dead.
func (f *fixture) valueBytes() (held, dead int) {
	for _, e := range f.span(valueSpace.All()) {
		held += len(block(e.payload()).values())
	}
	for _, e := range f.span(ledgerSpace.All()) {
		l, c := new(ledger), codec.Decoder(e.payload())
		l.code(&c)
		dead += l.dead
	}
	return held, dead
}

func receiptNumber(n int) kv.Receipt {
	return kv.Receipt{ID: kv.RequestID{byte(n), byte(n >> 8), byte(n >> 16), 1}, Answer: []byte{byte(n)}}
}

// skipping restores a backup so many revisions on. With none, it loads a snapshot.
func skipping(by kv.Revision) MoveOn {
	if by == 0 {
		return nil
	}
	return func(backup kv.Revision, _ kv.Rules) (kv.Revision, error) { return backup + by, nil }
}
