package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// populated returns a flushed store with branches, overflow pages, inline
// buckets and free pages.
func populated(t *testing.T, keys int) *fixture {
	f := newFixture(t)
	for i := range keys {
		r := kv.Record{Value: fmt.Appendf(nil, "value %060d", i)}
		if i%20 == 0 {
			r.TTL, r.TimedAt, r.Lock = time.Minute, f.Revision()+1, "lock"
			f.apply(kv.Update{Receipt: receiptNumber(i)})
			f.flush(keepAll)
		}
		if i%10 == 7 {
			r.Value = bytes.Repeat(r.Value, 10)
		}
		f.put(fmt.Sprint("key", i), r)
	}
	f.flush(keepAll)
	return f
}

// judgeFile opens a file with the given content, and reports whether it was
// refused as damaged. If not, it must hold what it should, and take writes.
func judgeFile(t *testing.T, path string, content, wantSnapshot []byte) (refused bool) {
	t.Helper()
	must(t, os.WriteFile(path, content, 0o600))
	f := &fixture{t: t, path: path}
	var err error
	f.disk, err = openDisk(path)
	if err == nil {
		f.Store, err = Open(f.disk)
	}
	if err == nil {
		readsRightOrFails(f, wantSnapshot)
		if err = f.Verify(t.Context()); err != nil {
			_ = f.Close() // It may report the same.
		}
	}
	if err != nil {
		if !errors.Is(err, datadir.ErrDamaged) || !strings.Contains(err.Error(), "the test store") {
			t.Fatalf("not named as damage: %v", err)
		}
		return true
	}
	if !bytes.Equal(f.dump((*Cut).WriteSnapshot), wantSnapshot) {
		t.Fatal("damaged content was served")
	}
	f.apply(kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.All()}}})
	f.flush(keepAll)
	f.reopen()
	must(t, f.Close())
	return false
}

// readsRightOrFails shows that damage is not served before Verify has found it.
func readsRightOrFails(f *fixture, snapshot []byte) {
	_, err := source(snapshot).read(func(k kv.Key, want entry, _ bool) error {
		if k.Space() != kv.Data {
			return nil
		}
		got, _, err := f.Get(k)
		if err == nil && !bytes.Equal(newStored(k, &got, ref{}).entry, want) {
			f.t.Fatalf("%q was served as %+v", k, got)
		}
		return nil
	})
	must(f.t, err)
}

func closedFile(t *testing.T, keys int) (path string, content, snapshot []byte) {
	f := populated(t, keys)
	snapshot = f.dump((*Cut).WriteSnapshot)
	size := f.image.(*boltImage).tx.Size()
	must(t, f.Close())
	content, err := os.ReadFile(f.path)
	must(t, err)
	return f.path, content[:size], snapshot
}

func TestFlippedBitsAreNamedOrHarmless(t *testing.T) {
	path, content, snapshot := closedFile(t, 100)
	random := rand.New(rand.NewPCG(1, 0))
	refusals := 0
	try := func(at int) {
		bit := byte(1) << random.IntN(8)
		content[at] ^= bit
		if judgeFile(t, path, content, snapshot) {
			refusals++
		}
		content[at] ^= bit
	}
	for start := 0; start < len(content); start += os.Getpagesize() {
		for at := range 48 { // Most of a page's structure is at its start.
			try(start + at)
		}
		for range 12 {
			try(start + random.IntN(512))
			try(start + random.IntN(os.Getpagesize()))
		}
	}
	if refusals == 0 || judgeFile(t, path, content, snapshot) {
		t.Errorf("%d refusals; want some, but not of the intact file", refusals)
	}
}

func TestTruncatedFilesAreNamed(t *testing.T) {
	path, content, snapshot := closedFile(t, 100)
	for size := 0; size < len(content); size += 1 + size/3 {
		if !judgeFile(t, path, content[:size], snapshot) {
			t.Errorf("accepted %d of %d bytes", size, len(content))
		}
	}
}

func TestABranchThatLeadsToItselfIsNamed(t *testing.T) {
	path, content, snapshot := closedFile(t, 100)
	for p := range slices.Chunk(content, os.Getpagesize()) {
		if page(p).kind() == branchPage {
			copy(p[pageHeaderBytes+8:], p[:8])
		}
	}
	if !judgeFile(t, path, content, snapshot) {
		t.Error("accepted a cycle")
	}
}

// The history of the smaller store lies inline, and that of the larger in a page of its own.
func TestALeafThatHasLostItsCountIsNamed(t *testing.T) {
	for _, keys := range []int{3, 100} {
		path, content, snapshot := closedFile(t, keys)
		for at := range len(content) - pageHeaderBytes {
			if p := page(content[at:]); p.kind() == leafPage && p.count() > 0 {
				emptied := slices.Clone(content)
				clear(emptied[at+10 : at+12])
				judgeFile(t, path, emptied, snapshot)
			}
		}
	}
}

// The damage comes after Verify has passed, as most does in a node's long life.
func TestAReadIsRightOrNamesADamagedKey(t *testing.T) {
	const keys = 30
	key := func(i int) kv.Key { return kv.Data.Key(fmt.Sprintf("key-%02d", i)) }
	f := newFixture(t)
	for i := range keys {
		f.put(key(i).Name(), kv.Record{Value: make([]byte, 300)}) // They fill some leaves.
	}
	f.settle(keepAll)
	f.put("key-12", kv.Record{})
	f.put("key-17+", kv.Record{})
	sound, err := os.ReadFile(f.path)
	must(t, err)
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()

	span := kv.Span{From: key(5), To: key(25)}
	reads := map[string]func(kv.Content) int{
		"count": func(c kv.Content) int { return c.Count(span) },
		"list":  func(c kv.Content) int { return len(maps.Collect(c.Heads(span))) },
		"get": func(c kv.Content) (n int) {
			for i := range 21 {
				n += int(min(c.Head(key(5+i)).Revision, 1))
			}
			return n
		},
	}
	for damaged := range keys {
		for _, wrong := range []kv.Key{"", key(0), key(13), key(99)} {
			content := withoutKey(sound, key(damaged))
			if wrong != "" {
				content = bytes.ReplaceAll(sound, []byte(key(damaged)), []byte(wrong))
			}
			_, err = file.WriteAt(content, 0)
			must(t, err)
			for name, read := range reads {
				f.damage = new(damage)
				f.damage.verified.Store(true)
				got := 0
				if err := f.read(func(c kv.Content) { got = read(c) }); !errors.Is(err, datadir.ErrDamaged) && (err != nil || got != 21) {
					t.Errorf("with key %d turned into %q, a %s finds %d keys, %v", damaged, wrong, name, got, err)
				}
			}
		}
	}
}

// withoutKey returns a copy of a file, in whose leaves a key has the length zero.
func withoutKey(file []byte, k kv.Key) []byte {
	file = slices.Clone(file)
	for p := range slices.Chunk(file, os.Getpagesize()) {
		for i := 0; page(p).kind() == leafPage && i < page(p).count(); i++ {
			at := pageHeaderBytes + i*elementBytes
			if e := page(p).element(at); bytes.HasPrefix(p[min(at+e.offset, len(p)):], []byte(k)) {
				clear(p[at+8 : at+12])
			}
		}
	}
	return file
}

func TestDamageToAnOpenStoreStopsIt(t *testing.T) {
	harms := map[string]func([]byte) []byte{
		"changed value": func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("value"), []byte("VALUE")) },
		"zeroed":        func(file []byte) []byte { return make([]byte, len(file)) },
		"emptied":       func([]byte) []byte { return nil },
	}
	uses := map[string]func(*fixture) error{
		"get":     func(f *fixture) error { _, _, err := f.Get("kkey7"); return err },
		"history": func(f *fixture) error { _, _, err := f.History(0, 1<<20); return err },
		"sweep": func(f *fixture) error {
			u := &kv.Update{Revision: 1000, Sweeps: kv.Sweeps{{Span: kv.Data.All()}}}
			u.Seal()
			_, err := f.Apply(u)
			return err
		},
		"flush and back up": func(f *fixture) error {
			if err := f.BeginFlush(keepAll).Commit(); err != nil {
				return err
			}
			cut, err := f.Cut()
			if err != nil {
				return err
			}
			defer cut.Close()
			return cut.WriteBackup(io.Discard)
		},
	}
	for harmName, harm := range harms {
		for useName, use := range uses {
			t.Run(harmName+"/"+useName, func(t *testing.T) {
				f := populated(t, 100)
				f.reopen()
				content, err := os.ReadFile(f.path)
				must(t, err)
				must(t, os.WriteFile(f.path, harm(content), 0o600))
				wantError(t, use(f), datadir.ErrDamaged)
				wantError(t, f.Err(), datadir.ErrDamaged)
			})
		}
	}
}

func TestDamagedBackupsAreRefused(t *testing.T) {
	f := populated(t, 3)
	backup := f.dump((*Cut).WriteBackup)
	if revision, err := source(backup).Verify(); err != nil || revision != f.Revision() {
		t.Fatalf("the intact backup is at %d, %v; want %d", revision, err, f.Revision())
	}
	bad := [][]byte{append(slices.Clone(backup), 0)}
	for at := range backup {
		flipped := slices.Clone(backup)
		flipped[at] ^= 1 << (at % 8)
		bad = append(bad, flipped, backup[:at])
	}
	for _, data := range bad {
		_, err := source(data).Verify()
		wantError(t, err, datadir.ErrDamaged)
		_, err = source(data).Load(&testDisk{full: true}, nil)
		wantError(t, err, datadir.ErrDamaged)
	}
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	f := populated(t, 3)
	backup := f.dump((*Cut).WriteBackup)
	newer := snapshotFormat
	newer.Version++
	copy(backup, newer.Encode(snapshotHeader{}))
	_, err := source(backup).Verify()
	wantError(t, err, datadir.ErrNewer)

	c, version := codec.Encoder(blankEntry(1)), formatVersion+1
	codec.Uint(&c, &version)
	must(t, f.disk.Commit(func(yield func(kv.Key, []byte) bool) { yield(metaKey, entry(c.Buffer()).seal(metaKey)) }))
	must(t, f.Close())
	disk, err := openDisk(f.path)
	must(t, err)
	_, err = Open(disk)
	wantError(t, err, datadir.ErrNewer)
}

func TestASkipCutsTheHistoryOffForGood(t *testing.T) {
	snapshot := populated(t, 100).dump((*Cut).WriteSnapshot)
	f := loaded(t, snapshot, 1<<45)
	f.put("a", kv.Record{})
	f.flush(Retention{Needed: f.Revision()})
	_, _, err := f.History(1000, 1)
	wantError(t, err, ErrHistoryGone)

	if _, err := source(snapshot).Load(&testDisk{full: true}, skipping(kv.MaxRevision)); err == nil || !strings.Contains(err.Error(), "skip fewer") {
		t.Errorf("an absurd skip gave %v", err)
	}
}

// Long keys make a deep tree, and runs of deletes make bbolt merge and collapse it.
func TestNoShapeOfAHealthyTreePassesForDamage(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	for range 150 {
		for range random.IntN(200) {
			f.put(fmt.Sprintf("%b%s", random.IntN(1<<12), strings.Repeat("-", random.IntN(1000))), kv.Record{})
		}
		for range random.IntN(4) {
			f.apply(kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key(fmt.Sprintf("%b", 1+random.IntN(40))).AsPrefix()}}})
		}
		f.flush(Retention{Needed: f.Revision()})
		must(t, f.disk.Verify(t.Context()))
		content, err := os.ReadFile(f.path)
		must(t, err)
		m, err := latestBoltMeta(content)
		must(t, errors.Join(err, checkPages(t.Context(), content, m, 0)))
	}
}
