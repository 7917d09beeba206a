package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/archive/place"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

// A memory is a place that can fail.
type memory struct {
	sync.Mutex
	objects map[string][]byte
	// While it is down, all requests fail. While it is deaf, a Put succeeds and reports a failure.
	down, deaf atomic.Bool
	requests   atomic.Int64
}

var errDown = errors.New("the place is down")

func (m *memory) request(do func()) error {
	if m.requests.Add(1); m.down.Load() {
		return errDown
	}
	m.Lock()
	defer m.Unlock()
	do()
	return nil
}

func (m *memory) Path(name string) string { return name }

func (m *memory) MakeFolder(string) error { return nil }

func (m *memory) Put(_ context.Context, name string, content io.Reader, _ int64) error {
	if err := m.request(func() { m.objects[name] = testkit.Value(io.ReadAll(content)) }); !m.deaf.Load() {
		return err
	}
	return errDown
}

func (m *memory) Get(_ context.Context, name string) (content io.ReadCloser, err error) {
	err = m.request(func() { content = io.NopCloser(bytes.NewReader(m.objects[name])) })
	return content, err
}

func (m *memory) List(_ context.Context, folder, above string) iter.Seq2[place.Entry, error] {
	return func(yield func(place.Entry, error) bool) {
		var objects map[string][]byte
		if err := m.request(func() { objects = maps.Clone(m.objects) }); err != nil {
			yield(place.Entry{}, err)
		}
		for _, whole := range slices.Sorted(maps.Keys(objects)) {
			if name, in := strings.CutPrefix(whole, folder+"/"); in && name > above && !yield(place.Entry{Name: name, Bytes: int64(len(objects[whole]))}, nil) {
				return
			}
		}
	}
}

func (m *memory) Delete(_ context.Context, names []string) error {
	return m.request(func() {
		for _, name := range names {
			delete(m.objects, name)
		}
	})
}

// A rig is a cluster's store with the naive model beside it, and its archive. It runs on a fake clock.
type rig struct {
	*testing.T
	naive.Dice
	id     cluster.ID
	store  *store.Store
	past   naive.Past
	times  []time.Time
	place  *memory
	config Config
	keys   []age.Identity
}

func newRig(t *testing.T, seed uint64, encrypt bool) *rig {
	r := &rig{T: t, Dice: naive.Dice{Rand: rand.New(rand.NewPCG(seed, 0))}, id: 1, store: memdisk.Open(t, new(memdisk.Disk))}
	r.place = &memory{objects: map[string][]byte{}}
	r.config = Config{Place: r.place, Keep: 24 * time.Hour, Logger: slog.New(slog.DiscardHandler)}
	if key := testkit.Value(age.GenerateHybridIdentity()); encrypt {
		r.config.Recipients, r.keys = []age.Recipient{key.Recipient()}, []age.Identity{key}
	}
	r.store.SetSlice(4)
	r.store.SetGrain(2)
	return r
}

// A member is a node of a rig.
type member struct {
	*rig
	*Shipper
	leads atomic.Bool
}

func (r *rig) start(leads bool) *member {
	m := &member{rig: r, Shipper: NewShipper(r.config)}
	m.leads.Store(leads)
	m.Start(m)
	r.Cleanup(m.Close)
	return m
}

func (m *member) Store() *store.Store { return m.store }

func (m *member) Coordinates() cluster.ID {
	if m.leads.Load() {
		return m.id
	}
	return 0
}

func (m *member) Spool(write func(*store.Cut, *os.File) error) (Spool, error) {
	cut, file := testkit.Value(m.store.Cut()), testkit.Value(os.CreateTemp("", "spool"))
	defer cut.Close()
	return file, errors.Join(os.Remove(file.Name()), write(cut, file))
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// write makes random updates, with some time after each.
func (r *rig) write(updates int) {
	for range updates {
		id, at := r.Lease(), r.store.Revision()+1+kv.Revision(r.IntN(3))
		w := command.Write{Command: []command.Command{
			&command.RevokeLease{ID: id}, &command.GrantLease{ID: id, TTL: time.Hour}, &command.GrantLease{ID: id, TTL: time.Hour}, r.Txn(at - 1),
		}[min(r.IntN(25), 3)]}.WithKey(fmt.Sprint(r.IntN(5000))) // Some are duplicates.
		var u *kv.Update
		testkit.Value(r.store.Read(func(records kv.Content) {
			u = w.Decide(command.Env{Records: records, Revision: at, Rules: kv.NewRules, RoomBytes: 1 << 30, UnixMilli: time.Now().UnixMilli()}).Update
		}))
		u.Seal()
		after := r.past.At(at)
		if outcome := testkit.Value(r.store.Apply(u)); outcome.Verdict == kv.Applied {
			after, _ = after.Apply(u.Effective(outcome))
		}
		r.past, r.times = append(r.past, naive.State{Revision: at, Records: after}), append(r.times, time.Now())
		r.pass(time.Duration(1+r.IntN(200)) * time.Millisecond)
	}
}

// loseHistory has the store take in a backup of itself.
func (r *rig) loseHistory() {
	var backup bytes.Buffer
	cut, disk := testkit.Value(r.store.Cut()), new(memdisk.Disk)
	testkit.Must(r, cut.WriteBackup(&backup))
	cut.Close()
	testkit.Value(store.Source{Reader: &backup}.Load(disk, nil))
	r.store.Replace(memdisk.Open(r, disk))
}

func (r *rig) open() *Reader { return testkit.Value(Open(r.Context(), r.place, r.id, r.keys)) }

type unseen struct{ io.Writer }

func (unseen) ChangeMax64(int64) {}

func (r *rig) check() error {
	return r.open().Check(r.Context(), func() (kv.Disk, error) { return new(memdisk.Disk), nil }, unseen{io.Discard})
}

// restore holds the store that a node would open after a restore against the model.
func (r *rig) restore(from *Reader, to kv.Revision) error {
	disk := new(memdisk.Disk)
	rebuilt, at, err := from.Rebuild(r.Context(), disk, to, unseen{io.Discard})
	if err != nil {
		return err
	}
	moved := testkit.Value(rebuilt.Finish(func(r kv.Revision, _ kv.Rules) (kv.Revision, error) { return r + 1000, nil }))
	rebuilt.Close()
	s := memdisk.Open(r, disk)
	testkit.Must(r, s.Verify(r.Context()))
	if now := s.Usage(); moved != at.Revision+1000 || now.Revision != moved || now.Oldest != moved || at.Revision > to {
		r.Fatalf("a restore to %d got to %d, and left %+v", to, at.Revision, now)
	}
	testkit.Value(s.Read(func(got kv.Content) {
		testkit.Must(r, errors.Join(r.past.At(to).Check(got, kv.Data.All()), r.past.At(to).Check(got, kv.Leases.All())))
	}))
	return nil
}
