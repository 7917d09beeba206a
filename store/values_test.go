package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

func large(word string) kv.Record { return kv.Record{Value: bytes.Repeat([]byte(word), 1000)} }

func (f *fixture) settle(keep Retention) {
	for f.flush(keep); !f.Usage().Settled; {
		f.flush(keep)
	}
}

func TestADigestDoesNotDependOnWhereValuesLie(t *testing.T) {
	r := large("value")
	r.Revision = 300
	for _, change := range []func(){func() {}, func() { r.TTL, r.TimedAt, r.Lock = 1e9, 7, strings.Repeat("l", 200) }, func() { r.Version, r.Created = 2, 5 }} {
		change()
		if inline := newStored("kk", &r, ref{}); digestOf("kk", &r) != inline.sum() {
			t.Errorf("%+v has two digests", r.Head())
		}
	}
}

func TestAValueIsStoredOnceAndThenReclaimed(t *testing.T) {
	f := newFixture(t)
	copies := func(word string) (n int) {
		for _, space := range spaces {
			for _, e := range f.span(space.All()) {
				n += bytes.Count(e, large(word).Value)
			}
		}
		return n
	}
	f.put("a", large("first"))
	f.put("a", large("second"))
	f.settle(keepAll)
	if copies("first") != 1 || copies("second") != 1 {
		t.Errorf("%d and %d copies, want one each", copies("first"), copies("second"))
	}
	if backup := f.dump((*Cut).WriteBackup); bytes.Contains(backup, []byte("first")) {
		t.Error("the backup has the replaced value")
	}
	for range 2 { // A run stays until all of it has left the history.
		for range 2 * maxChunkWorth / 5000 {
			f.put("b", large("other"))
		}
		f.settle(keepNothing)
	}
	if copies("first") != 0 || copies("second") != 1 {
		t.Errorf("%d and %d copies after the history has moved on", copies("first"), copies("second"))
	}
}

// Every value is damaged here, so whatever touched one would stop the store.
func TestWhatNeedsNoValueTouchesNone(t *testing.T) {
	f := newFixture(t)
	for i := range 50 {
		f.put(fmt.Sprint(i), large("value"))
	}
	f.settle(keepAll)
	must(t, f.Close())
	content, err := os.ReadFile(f.path)
	must(t, err)
	must(t, os.WriteFile(f.path, bytes.ReplaceAll(content, []byte("value"), []byte("VALUE")), 0o600))
	f.open()
	before, ones := f.Revision(), kv.Data.Key("1").AsPrefix()
	for _, txn := range []command.Txn{
		{If: []command.Condition{{Key: "2", Revision: 3}}, Then: []command.Op{{Kind: command.Put, Key: "2"}, {Kind: command.Delete, Key: "3"}}},
		{
			If:   []command.Condition{{Span: ones, Is: command.Greater}},
			Then: []command.Op{{Kind: command.Delete, Span: ones, Report: command.Report{Items: true, KeysOnly: true}}},
		},
	} {
		u, _ := f.decide(command.Write{Command: &txn})
		_, err = f.Apply(u)
		must(t, err)
	}
	f.settle(keepAll)
	for at, want := range map[kv.Revision]int{before: 50, kv.Present: 38} {
		_, err = f.ReadAt(at, func(c kv.Content) {
			heads := 0
			for range c.Heads(kv.Data.All()) {
				heads++
			}
			if count := c.Count(kv.Data.All()); count != want || heads != want {
				t.Errorf("a count of %d and %d heads at %d, want %d", count, heads, at, want)
			}
		})
		must(t, err)
	}
	_, _, err = f.Get("k4")
	wantError(t, err, datadir.ErrDamaged)
	f.reopen()
	wantError(t, f.Verify(t.Context()), datadir.ErrDamaged)
	wantError(t, f.Err(), datadir.ErrDamaged)
}

func TestLongKeysHaveAPast(t *testing.T) {
	const keyBytes = 16 << 10
	f := newFixture(t)
	var names []string
	for _, size := range []int{2046, 2047, 2048, 2055, 2056, keyBytes - 1} {
		names = append(names, strings.Repeat("\x00", size), strings.Repeat("\x00", size)+"\x01", strings.Repeat("\xff", size))
	}
	slices.Sort(names)
	if !slices.IsSortedFunc(names, func(a, b string) int {
		return bytes.Compare(append(terminated(kv.Data.Key(a)), 0xff), append(terminated(kv.Data.Key(b)), 0))
	}) {
		t.Error("the keys of blocks are out of order")
	}
	owner := kv.Owner{Lock: strings.Repeat("l", 1024), Token: 1}
	for _, name := range names {
		f.put(name, kv.Record{Value: []byte(name), TTL: 1e9, TimedAt: f.Revision() + 1, Lock: owner.Lock, Token: owner.Token})
	}
	filled := f.Revision()
	f.apply(kv.Update{Sweeps: kv.Sweeps{owner.Sweep()}})
	f.settle(Retention{Bytes: 1 << 20})
	f.reopen()
	must(t, f.Verify(t.Context()))
	_, err := f.ReadAt(filled, func(c kv.Content) {
		for _, name := range names {
			if string(c.Record(kv.Data.Key(name)).Value) != name {
				t.Errorf("a key of %d bytes has lost its past", len(name))
			}
		}
	})
	must(t, err)
	if len(f.runs) == 0 || f.Usage().Keys != 0 {
		t.Errorf("%d runs and %d keys, want some and none", len(f.runs), f.Usage().Keys)
	}
}

// BenchmarkPods overwrites values of 6 KB at random. It reports what bbolt writes for each of
// their bytes, once the history is full and space is being reclaimed.
func BenchmarkPods(b *testing.B) {
	const keys, valueBytes, perFlush = 30_000, 6000, 350
	f := &fixture{t: b, path: b.TempDir() + "/store"}
	disk, err := OpenBolt(f.path, f.path, 1<<30)
	must(b, err)
	db := disk.(*boltDisk).db
	db.NoSync = true
	must(b, Create(disk))
	f.Store, err = Open(disk)
	must(b, err)
	defer f.Close()
	must(b, f.Verify(b.Context()))
	random, value, written := rand.New(rand.NewPCG(1, 0)), make([]byte, valueBytes), 0
	write := func(key int) {
		f.put(fmt.Sprintf("/registry/pods/default/pod-%08d", key), kv.Record{Value: value})
		if written++; written%perFlush == 0 {
			f.flush(Retention{Bytes: keys * valueBytes, Room: 8 << 30, Needed: kv.MaxRevision, Above: 256})
		}
	}
	for i := range 4 * keys {
		write([]int{i, random.IntN(keys)}[min(i/keys, 1)])
	}
	pages := func() float64 { stats := db.Stats(); return float64(stats.TxStats.GetPageAlloc()) }
	b.Run("put", func(b *testing.B) {
		before := pages()
		for b.Loop() {
			write(random.IntN(keys))
		}
		b.ReportMetric((pages()-before)/float64(b.N*valueBytes), "written/byte")
		b.ReportMetric(float64(f.image.(*boltImage).tx.Size())/(keys*valueBytes), "file/live")
	})
	for name, back := range map[string]kv.Revision{"count": 0, "past count": 1000} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := f.ReadAt(f.Revision()-back, func(c kv.Content) { c.Count(kv.Data.All()) })
				must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
		})
	}
}

// A tallied image counts the blocks of values that are looked at.
type tallied struct {
	kv.Image
	blocks *int
}

func (i tallied) Seek(from kv.Key) kv.Cursor {
	next := i.Image.Seek(from)
	return func() (kv.Key, []byte) {
		if from.Space() == valueSpace {
			*i.blocks++
		}
		return next()
	}
}

func TestScatteredDeadValuesMakeNoFlushReadTheWholeStore(t *testing.T) {
	const keys, gap, blockBytes = 12_000, 50, 64
	f := newFixture(t)
	f.SetGrain(1) // Each value then has a block of its own.
	for i := range keys {
		f.put(fmt.Sprint(i), kv.Record{Value: make([]byte, blockBytes)})
	}
	f.settle(keepAll)
	for i := 0; i < keys; i += gap {
		f.put(fmt.Sprint(i), kv.Record{})
	}
	most := 0
	for range 2 { // A run stays until all of it has left the history.
		for range 2 * maxChunkWorth / 5000 {
			f.put(strings.Repeat("k", 5000), kv.Record{})
		}
		for !f.Usage().Settled {
			blocks := 0
			f.image = tallied{f.image, &blocks}
			f.flush(keepNothing)
			if most = max(most, blocks); blocks > 0 {
				f.reopen() // What is left to count must outlast a restart.
			}
		}
	}
	held, dead := 0, 0
	for _, e := range f.span(ledgerSpace.All()) {
		l, c := new(ledger), codec.Decoder(e.payload())
		l.code(&c)
		held, dead = held+l.held, dead+l.dead
	}
	if most > keys/3 || held != keys*blockBytes || dead != keys/gap*blockBytes {
		t.Errorf("one flush looks at %d of %d blocks, and the ledgers hold %d bytes, of which %d are dead", most, keys, held, dead)
	}
}
