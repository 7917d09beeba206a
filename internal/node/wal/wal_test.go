package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// testSegmentBytes makes segments of 4 to 64 sectors.
const testSegmentBytes = 4 * sectorBytes

var must = testkit.Must

// A fixture is a log with small segments, whose syncs can be made to fail.
type fixture struct {
	*Log
	t     *testing.T
	dir   directory
	full  atomic.Bool
	acked [][]byte // By Seq, less one.
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.dir = directory{path: t.TempDir(), datasync: func(*os.File) error {
		if f.full.Load() {
			return syscall.ENOSPC
		}
		return nil
	}}
	must(t, f.dir.create(testSegmentBytes))
	_, _, err := f.open()
	must(t, err)
	t.Cleanup(func() {
		if f.Log != nil {
			_ = f.Close()
		}
	})
	return f
}

// open returns the range of batches replayed, which must be as they were appended.
func (f *fixture) open() (first, last Seq, err error) {
	f.Log, err = f.dir.open(func(seq Seq, batch []byte) error {
		if first == 0 {
			first, last = seq, seq-1
		}
		last++
		if seq != last || int(seq) > len(f.acked) || !bytes.Equal(batch, f.acked[seq-1]) {
			f.t.Fatalf("replayed a wrong batch %d, in the place of %d", seq, last)
		}
		return nil
	})
	return first, last, err
}

// reopen requires every batch from keep on.
func (f *fixture) reopen(keep Seq) {
	f.t.Helper()
	if first, last, err := f.open(); err != nil || first > keep || int(last) != len(f.acked) {
		f.t.Fatalf("replayed %d to %d, %v; want %d to %d", first, last, err, keep, len(f.acked))
	}
}

// crash lets go of the log without sealing it.
func (f *fixture) crash() {
	if next := <-f.spare; next.err == nil {
		must(f.t, next.file.Close())
	}
	must(f.t, f.file.Close())
	f.Log = nil
}

func (f *fixture) append(sizes ...int) {
	f.t.Helper()
	for _, size := range sizes {
		batch := bytes.Repeat([]byte{byte(len(f.acked) | 1)}, size)
		seq, err := f.Append(batch)
		f.acked = append(f.acked, batch)
		if err != nil || int(seq) != len(f.acked) {
			f.t.Fatalf("batch %d was appended as %d, %v", len(f.acked), seq, err)
		}
	}
}

// files is the content of a log's directory, by path.
type files map[string][]byte

func (f *fixture) files() files {
	paths, err := filepath.Glob(filepath.Join(f.dir.path, "*"))
	must(f.t, err)
	all := files{}
	for _, path := range paths {
		all[path], err = os.ReadFile(path)
		must(f.t, err)
	}
	return all
}

// restore puts the files back, but with other content at one path.
func (f *fixture) restore(all files, path string, content []byte) {
	for extra := range f.files() {
		must(f.t, os.Remove(extra))
	}
	for name, data := range all {
		if name == path {
			data = content
		}
		if data != nil {
			must(f.t, os.WriteFile(name, data, 0o600))
		}
	}
}

func TestBatchesSurviveTrimsCrashesAndAFullDisk(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, f, keep := rand.New(rand.NewPCG(seed, 0)), newFixture(t), Seq(1)
			size := func() int { return random.IntN([]int{2, 600, 9000, 9000, 50_000}[random.IntN(5)]) }
			for range 150 {
				f.append(size())
				switch random.IntN(12) {
				case 0:
					f.crash()
					f.reopen(keep)
				case 1:
					must(t, f.Close())
					f.reopen(keep)
				case 2, 3, 4:
					keep += Seq(random.IntN(len(f.acked) + 1 - int(keep)))
					must(t, f.Trim(keep))
				case 5, 6:
					f.full.Store(true)
					for range 1 + random.IntN(2) {
						if _, err := f.Append(make([]byte, size())); !errors.Is(err, syscall.ENOSPC) {
							t.Fatalf("an append to a full disk gave %v", err)
						}
					}
					_ = f.Trim(keep) // It may have nothing to do, or fail.
					f.full.Store(false)
				}
			}
		})
	}
}

// When a sync fails, the kernel may drop the pages, and report success next time.
func TestARetryDoesNotCountOnPagesWhoseSyncFailed(t *testing.T) {
	f := newFixture(t)
	f.crash() // So that the log can be opened on another kind of disk.
	var dropNext atomic.Bool
	var durable []byte
	first := f.dir.segmentPath(1)
	f.dir.datasync = func(file *os.File) error {
		if file.Name() != first || !dropNext.Swap(false) {
			return nil
		}
		return errors.Join(syscall.EIO, os.WriteFile(first, durable, 0o600))
	}
	f.reopen(1)
	f.append(100, 100)
	durable, err := os.ReadFile(first)
	must(t, err)

	dropNext.Store(true)
	if _, err := f.Append(bytes.Repeat([]byte{3}, sectorBytes)); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the append ended with %v", err)
	}
	f.append(sectorBytes) // The same batch again.
	f.crash()
	f.reopen(1)
}

func TestATornBatchIsDroppedWhicheverSectorsLanded(t *testing.T) {
	const sectors = 4
	for name, prepare := range map[string]func(*fixture){
		"in mid-segment":        func(f *fixture) { f.append(1500, 1500) },
		"at a segment's start":  func(f *fixture) { f.append(100) },
		"in a recycled segment": func(f *fixture) { f.churn() },
		"over a failed append": func(f *fixture) {
			f.append(1500, 1500)
			f.full.Store(true)
			_, _ = f.Append(bytes.Repeat([]byte{0xee}, 1900)) // It fails, with all its sectors written.
			f.full.Store(false)
			_, err := f.file.WriteAt(zeros[:sectorBytes], f.offset)
			must(f.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			prepare(f)
			f.crash()
			before, whole := f.files(), len(f.acked)
			f.reopen(Seq(whole))
			f.append(sectors*payloadBytes - headerBytes)
			path, start := f.file.Name(), int(f.offset)-sectors*sectorBytes
			f.crash()
			after := f.files()
			after[f.dir.manifestPath()] = before[f.dir.manifestPath()] // A later one may vouch for the batch.
			for landed := range 1<<sectors - 1 {
				torn := slices.Clone(before[path])
				for i := range sectors {
					if at := start + i*sectorBytes; landed>>i&1 == 1 {
						copy(torn[at:at+sectorBytes], after[path][at:])
					}
				}
				f.restore(after, path, torn)
				f.acked = f.acked[:whole]
				f.reopen(Seq(whole))
				f.append(10)
				f.crash()
				f.reopen(Seq(whole))
				f.crash()
			}
		})
	}
}

// churn appends and trims until the log has run through many recycled segments.
func (f *fixture) churn() {
	for range 300 {
		f.append(1000)
		// Wait for the spare, or it is chance whether it finds a trimmed segment to take.
		f.spare <- <-f.spare
		must(f.t, f.Trim(Seq(len(f.acked))))
	}
}

func TestRecycledSegmentsBoundTheSizeAndReplayNothingStale(t *testing.T) {
	f := newFixture(t)
	f.churn()
	if limit := int64(4 * testSegmentBytes << segmentDoublings); f.Size() > limit {
		t.Errorf("the log takes %d bytes, want at most %d", f.Size(), limit)
	}
	unused := f.dir.segmentPath(f.id + 1)
	f.crash()
	if len(bytes.Trim(f.files()[unused], "\x00")) == 0 {
		t.Fatal("no segment was recycled")
	}
	f.reopen(Seq(len(f.acked)))
}

func TestDamageIsNamedOrHarmless(t *testing.T) {
	for _, sealed := range []bool{true, false} {
		t.Run(fmt.Sprint("sealed=", sealed), func(t *testing.T) {
			f := newFixture(t)
			f.append(100, 700, 0, 1500, 600, 100)
			if sealed {
				must(t, f.Close())
			} else {
				f.crash()
			}
			intact := f.files()
			try := func(path string, content []byte, mayBeHarmless bool) {
				f.restore(intact, path, content)
				_, last, err := f.open()
				if err == nil {
					f.crash()
				}
				named := errors.Is(err, datadir.ErrDamaged) && strings.Contains(err.Error(), f.dir.path)
				if !named && (!mayBeHarmless || err != nil || int(last) != len(f.acked)) {
					t.Fatalf("with %s damaged, replayed %d batches, %v", path, last, err)
				}
			}
			for path, content := range intact {
				for _, rest := range [][]byte{nil, {}, content[:len(content)-1]} {
					try(path, rest, false)
				}
				for at := 0; at < min(len(content), 4096); at += min(1+at%sectorBytes*2, sectorBytes-at%sectorBytes) {
					flipped := slices.Clone(content)
					flipped[at] ^= 1 << (at % 8)
					try(path, flipped, true)
				}
			}
		})
	}
}

func TestEveryFlippedByteOfTheLastBatchIsDamage(t *testing.T) {
	f := newFixture(t)
	f.churn()
	f.append(1100)
	path, end := f.file.Name(), f.offset
	f.crash()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	intact := f.files()[path]
	for at := end - recordBytes(1100); at < end; at++ {
		_, err := file.WriteAt([]byte{intact[at] ^ []byte{1, 0x80, 0xff}[at%3]}, at)
		must(t, err)
		if _, last, err := f.open(); !errors.Is(err, datadir.ErrDamaged) || !strings.Contains(err.Error(), path) {
			t.Fatalf("with byte %d flipped, replayed to %d of %d, %v", at, last, len(f.acked), err)
		}
		_, err = file.WriteAt(intact[at:at+1], at)
		must(t, err)
	}
	f.reopen(Seq(len(f.acked)))
}

func TestALogOfTheFirstFormatGoesOnInTheSecond(t *testing.T) {
	f := newFixture(t)
	f.crash()
	m, first := manifest{}, manifestFormat
	first.Version = 1
	must(t, manifestFormat.Decode("", f.files()[f.dir.manifestPath()], &m))
	must(t, os.WriteFile(f.dir.manifestPath(), first.Encode(m), 0o600))
	f.acked = [][]byte{bytes.Repeat([]byte("old"), 200)}
	segment := make([]byte, testSegmentBytes)
	copy(segment[28:], f.acked[0])
	binary.LittleEndian.PutUint64(segment, m.Salt^1)
	binary.LittleEndian.PutUint64(segment[8:], 1)
	binary.LittleEndian.PutUint32(segment[16:], 600)
	binary.LittleEndian.PutUint32(segment[20:], checksum(segment[28:1024]))
	binary.LittleEndian.PutUint32(segment[24:], checksum(segment[:24]))
	must(t, os.WriteFile(f.dir.segmentPath(1), segment, 0o600))

	f.reopen(1)
	if err := first.Decode("", f.files()[f.dir.manifestPath()], &m); !errors.Is(err, datadir.ErrNewer) {
		t.Errorf("an older release makes %v of the open log", err)
	}
	f.append(100, 3000)
	f.crash()
	f.reopen(1)
}

func TestEraseLeavesOnlyTheBatchesThatAreKept(t *testing.T) {
	for kept := 1; kept < 60; kept += 7 {
		f := newFixture(t)
		secret := bytes.Repeat([]byte("secret"), 150)
		for i := range 300 + kept {
			seq, err := f.Append(secret)
			must(t, err)
			f.acked = append(f.acked, secret)
			if i%100 == 99 {
				must(t, f.Trim(seq))
			}
		}
		keep := Seq(len(f.acked) + 1)
		f.append(slices.Repeat([]int{700}, kept)...)
		f.full.Store(true)
		_, _ = f.Append(secret) // It fails, and leaves its sectors behind.
		f.full.Store(false)

		must(t, f.Erase(keep))
		for path, content := range f.files() {
			if bytes.Contains(content, []byte("secret")) {
				t.Errorf("with %d batches kept, %s has an older one", kept, path)
			}
		}
		f.append(100, 40_000)
		f.crash()
		f.reopen(keep)
	}
}

func TestACrashInTheMiddleOfEraseLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.churn()
	f.append(700, 700, 700)
	keep := Seq(len(f.acked) - 1)
	must(t, f.Trim(keep))
	path := f.dir.segmentPath(f.chain.manifest.Oldest)
	before := f.files()[path]
	must(t, f.Erase(keep))
	f.crash()
	after, random := f.files(), rand.New(rand.NewPCG(1, 0))
	for range 20 {
		partly := slices.Clone(before)
		for at := 0; at < len(partly); at += sectorBytes {
			if random.IntN(2) == 0 {
				copy(partly[at:at+sectorBytes], after[path][at:])
			}
		}
		f.restore(after, path, partly)
		f.reopen(keep)
		f.crash()
	}
}

func TestOpenAndClose(t *testing.T) {
	dir, ignore := filepath.Join(t.TempDir(), "log"), func(Seq, []byte) error { return nil }
	if _, err := Open(dir, false, ignore); !errors.Is(err, datadir.ErrDamaged) {
		t.Errorf("a missing log gave %v", err)
	}
	log, err := Open(dir, true, ignore)
	must(t, err)
	var tasks sync.WaitGroup
	for range 4 {
		tasks.Go(func() {
			for range 5 {
				seq, err := log.Append(make([]byte, 200<<10))
				if err := errors.Join(err, log.Trim(seq)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	tasks.Wait()
	must(t, log.Close())
	if _, err := log.Append(nil); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("an append after Close gave %v", err)
	}
	stop := errors.New("stop")
	if _, err := Open(dir, true, func(Seq, []byte) error { return stop }); !errors.Is(err, stop) {
		t.Errorf("creating over a log, with a replay that fails, gave %v", err)
	}
}

// FuzzReader checks that no more is replayed than the input holds, and that a forged
// length allocates nothing.
func FuzzReader(f *testing.F) {
	const m mark = 7
	record := func(seq Seq, batch []byte) []byte {
		return slices.Collect(encodeRecord(make([]byte, pieceBytes), m, seq, batch))[0]
	}
	one, two := record(1, []byte("one")), record(2, make([]byte, 600))
	f.Add(slices.Concat(one, two), uint32(0))
	f.Add(slices.Concat(two, one), uint32(0))
	f.Add(slices.Concat(one, two[:sectorBytes]), uint32(MaxBatchBytes))
	f.Fuzz(func(t *testing.T, data []byte, forgedLength uint32) {
		data = slices.Clone(data)
		if forgedLength > 0 && len(data) >= sectorBytes {
			// A fuzzer would never hit on a header's checksum by itself.
			binary.LittleEndian.PutUint32(data[payloadAt+8:], forgedLength)
			binary.LittleEndian.PutUint32(data[sumAt:], m.sum(data))
		}
		var replayed []byte
		r := &reader{next: 1, replay: func(seq Seq, batch []byte) error {
			replayed = append(replayed, batch...)
			if len(replayed) > len(data) {
				t.Fatalf("batch %d is not in the input", seq)
			}
			return nil
		}}
		var err error
		if took := allocs.Bytes(func() { err = r.read(1, m, bytes.NewReader(data), int64(len(data))) }); took > 1<<20+8*len(data) {
			t.Fatalf("%d bytes of input took %d of memory", len(data), took)
		}
		_, stray := errors.AsType[strayError](err)
		if _, spoiled := errors.AsType[spoiledError](err); err != nil && !stray && !spoiled {
			t.Fatal(err)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{300, 16 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			log, err := Open(b.TempDir(), true, nil)
			must(b, err)
			defer log.Close()
			batch := make([]byte, size)
			b.SetBytes(int64(size))
			for b.Loop() {
				seq, err := log.Append(batch)
				must(b, errors.Join(err, log.Trim(seq)))
			}
		})
	}
}
