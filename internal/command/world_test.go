package command

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A world decides writes, and applies their updates to a map.
type world struct {
	t        *testing.T
	records  map[kv.Key]kv.Record
	revision kv.Revision
	view     cluster.View
	room     int64
	rules    kv.Rules
	restored kv.Revision
	// last is the latest decision, and reads the keys that it looked up.
	last  Decision
	reads []kv.Key
}

func member(n int) cluster.Member {
	return cluster.Member{Voter: cluster.Voter{ID: cluster.NodeID(n)}, Boot: cluster.BootID(n)}
}

func newWorld(t *testing.T) *world {
	view := cluster.View{Members: []cluster.Member{member(1), member(2)}}
	return &world{t: t, records: map[kv.Key]kv.Record{}, view: view, room: 1 << 30}
}

func (w *world) Head(k kv.Key) kv.Record {
	whole := w.Record(k)
	return whole.Head()
}

func (w *world) Record(k kv.Key) kv.Record {
	w.reads = append(w.reads, k)
	return w.records[k]
}

func (w *world) do(c Command) Answer { return w.write(Write{Command: c}) }

// write also checks what must hold for every write.
func (w *world) write(write Write) Answer {
	w.t.Helper()
	w.revision++
	w.reads = nil
	w.last = write.Decide(Env{Records: w, Revision: w.revision, Epoch: w.view.Epoch, Present: &w.view, RoomBytes: w.room, Rules: w.rules, Restored: w.restored})
	if w.last.Update == nil {
		return w.last.Answer
	}
	w.last.Update.Seal()
	u, err := kv.DecodeUpdate(w.last.Update.Encoded())
	w.equal(err, nil)
	if u.Deferred != nil {
		return w.settle(u)
	}
	w.checkCover(u, &write)
	if w.last.Writes {
		w.apply(u)
	}
	if write.Keyed() {
		replayed, err := write.Replay(u.Receipt, u.Revision, 0)
		w.equal(err, nil)
		w.equal(replayed.encode(), w.last.Answer.encode())
	}
	return w.last.Answer
}

// settle applies an update with a deferred part, which has no spans.
func (w *world) settle(u *kv.Update) Answer {
	settled, encoded, err := Settle(u, emptySpans{w}, nil)
	w.equal(err, nil)
	w.apply(settled)
	answer := w.last.Answer
	w.equal(answer.Conclude(kv.Outcome{Settled: settled, Answer: encoded}), nil)
	return answer
}

// checkCover checks that whatever was read is locked, and would void u by changing.
func (w *world) checkCover(u *kv.Update, write *Write) {
	stripes, read := write.Stripes(nil, w.rules), map[kv.Key]kv.Access{}
	for _, a := range u.Accesses {
		w.equal(a.Read, w.records[a.Key].Revision)
		read[a.Key] = a
	}
	w.equal(len(read), len(u.Accesses))
	for _, k := range w.reads {
		voucher := k
		if _, ok := read[k]; !ok && k.Space() == kv.Waiters {
			voucher = kv.Locks.Key(k.Stem())
		}
		if _, ok := read[voucher]; !ok || !slices.Contains(stripes, k.Stripe()) || !slices.IsSorted(stripes) {
			w.t.Fatalf("%T read %q without cover", write.Command, k)
		}
		if k.Space() == kv.Waiters && read[k].Effect != kv.Keep && read[kv.Locks.Key(k.Stem())].Effect == kv.Keep {
			w.t.Fatalf("%T changed a waiter and not its lock's head", write.Command)
		}
	}
}

func (w *world) apply(u *kv.Update) {
	for _, a := range u.Accesses {
		switch a.Effect {
		case kv.Put:
			w.records[a.Key] = a.Record
		case kv.Delete:
			delete(w.records, a.Key)
		}
	}
	maps.DeleteFunc(w.records, func(k kv.Key, r kv.Record) bool { return u.Sweeps.Cover(k, &r) })
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if !reflect.DeepEqual(got, want) {
		w.t.Fatalf("at revision %d:\n got %+v\nwant %+v", w.revision, got, want)
	}
}

// data returns users' keys and their values.
func (w *world) data() map[string]string {
	values := map[string]string{}
	for k, r := range w.records {
		if k.Space() == kv.Data {
			values[k.Name()] = string(r.Value)
		}
	}
	return values
}

func (w *world) timer(k kv.Key) *Expire {
	return &Expire{Timers: []kv.Timer{{Key: k, TimedAt: w.records[k].TimedAt}}}
}
