package trace

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// randomRun has three nodes talk over links that break. Each begins to record at
// a moment of its own, by a wrong clock. Every message has a label of its own.
func randomRun(seed uint64) *Trace {
	const nodes = 3
	r := rand.New(rand.NewPCG(seed, 0))
	var (
		now      time.Duration
		taps     [nodes + 1]Tap
		underWay [nodes + 1][nodes + 1][]wire.Message
		parts    []Part
	)
	relink := func(a, b cluster.NodeID) {
		id := LinkID(r.Uint64() | 1)
		for _, ends := range [][2]cluster.NodeID{{a, b}, {b, a}} {
			taps[ends[0]].Down(ends[1])
			taps[ends[0]].Up(ends[1], id)
			underWay[ends[0]][ends[1]] = nil
		}
	}
	relink(1, 2)
	relink(1, 3)
	relink(2, 3)
	var recorders []*Recorder
	for step := range 200 {
		now += time.Duration(r.IntN(1000)) * time.Microsecond
		if id := cluster.NodeID(len(recorders) + 1); id <= nodes && step%15 == 10 {
			skew := time.Duration(r.IntN(50)) * time.Millisecond
			recorders = append(recorders, NewRecorder(id, func() time.Duration { return now + skew }))
			taps[id].Attach(recorders[id-1])
		}
		from := cluster.NodeID(1 + r.IntN(nodes))
		to := (from+cluster.NodeID(r.IntN(nodes-1)))%nodes + 1
		switch queue := &underWay[from][to]; {
		case r.IntN(30) == 0:
			relink(from, to)
		case len(*queue) > 0 && r.IntN(3) > 0:
			taps[to].Received(from, (*queue)[0])
			*queue = (*queue)[1:]
		default:
			m := wire.Message{Body: &wire.Lock{Message: lockmgr.Message{Kind: lockmgr.KindRequest, Number: uint64(step + 1)}}}
			taps[from].Sent(to, m)
			*queue = append(*queue, m)
		}
	}
	for _, recorder := range recorders {
		parts = append(parts, recorder.Part())
	}
	return Merge(parts)
}

func TestArrowsJoinTheRightEventsAndPointForward(t *testing.T) {
	for seed := range uint64(30) {
		trace := randomRun(seed)
		for _, e := range trace.events {
			var want *event
			if i := slices.IndexFunc(trace.events, func(s *event) bool { return s.Action == send && s.Label == e.Label }); i >= 0 && e.Action == receive {
				want = trace.events[i]
			}
			if e.cause() != want || want != nil && want.At >= e.At {
				t.Fatalf("seed %d: %s has the cause %+v, want %+v", seed, trace.tell(e), e.cause(), want)
			}
		}
		arrows := newLayout(trace.page(&Query{Limit: MaxLimit}), len(trace.lanes)).arrows
		if len(arrows) == 0 || slices.ContainsFunc(arrows, func(a arrow) bool { return a.to.x <= a.from.x }) {
			t.Fatalf("seed %d: the arrows are %v", seed, arrows)
		}
	}
}

func TestVectorsTellWhatHappenedBefore(t *testing.T) {
	for seed := range uint64(10) {
		events := randomRun(seed).events
		// past is the naive answer: all from which lines and arrows lead to an event.
		past, last := map[*event]map[*event]bool{}, map[int]*event{}
		for _, e := range events {
			past[e] = map[*event]bool{e: true}
			for _, before := range []*event{last[e.lane], e.cause()} {
				for earlier := range past[before] {
					past[e][earlier] = true
				}
			}
			last[e.lane] = e
		}
		for _, a := range events {
			for _, b := range events {
				atMost := a.vector[0] <= b.vector[0] && a.vector[1] <= b.vector[1] && a.vector[2] <= b.vector[2]
				if atMost != past[b][a] || atMost && a != b && a.lamport >= b.lamport {
					t.Fatalf("seed %d: %v at %d and %v at %d, but happened-before is %t", seed, a.vector, a.lamport, b.vector, b.lamport, past[b][a])
				}
			}
		}
	}
}

func TestPagesHaveEveryEventOnce(t *testing.T) {
	trace := randomRun(1)
	var got, want []time.Duration
	for _, e := range trace.events {
		want = append(want, e.At)
	}
	for next := "0s"; next != ""; {
		from, err := time.ParseDuration(next)
		if err != nil {
			t.Fatal(err)
		}
		page, err := ReadDrawing(trace.SVG(Query{From: from, Limit: 7}))
		if err != nil {
			t.Fatal(err)
		}
		got, next = append(got, page.Times()...), page.Next
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages have %v, want %v", got, want)
	}
}

// recordAlone returns what one node does, a millisecond to an event.
func recordAlone(newRecorder func(cluster.NodeID, func() time.Duration) *Recorder, act func(*Tap)) Part {
	var now time.Duration
	var tap Tap
	r := newRecorder(1, func() time.Duration { now += time.Millisecond; return now })
	tap.Attach(r)
	act(&tap)
	return r.Part()
}

func write(tap *Tap, key, value string) {
	tap.Entered(kv.StripeOf(key))
	tap.Applied(&kv.Update{Accesses: []kv.Access{{Key: kv.Data.Key(key), Effect: kv.Put, Record: kv.Record{Value: []byte(value)}}}}, kv.Outcome{})
	tap.Exited(kv.StripeOf(key))
}

func TestKeysStayTextAndValuesStayOut(t *testing.T) {
	for _, key := range []string{`</text><script>a</script>`, `" onload="a`, "\x00\x1b\n\uffff\u202e", "]]>&amp;%s", strings.Repeat("€", 300)} {
		var sent bytes.Buffer
		if err := recordAlone(NewRecorder, func(tap *Tap) { write(tap, key, "secret") }).Write(&sent); err != nil {
			t.Fatal(err)
		}
		if text := sent.String(); strings.Contains(text, "secret") || strings.Contains(text, "c2VjcmV0") {
			t.Errorf("the part holds a value: %s", text)
		}
		part, err := ReadPart(&sent)
		if err != nil {
			t.Fatal(err)
		}
		svg, err := Mount(key, Merge([]Part{part}).SVG(Query{Key: key, Limit: 9}))
		if err != nil || bytes.Count(svg, []byte(`class="event"`)) != 3 {
			t.Fatalf("key %q: %v\n%s", key, err, svg)
		}
		if err := xml.Unmarshal(svg, new(struct{})); err != nil || bytes.Contains(svg, []byte("<script")) || bytes.Contains(svg, []byte(`onload="`)) {
			t.Errorf("key %q became markup: %v\n%s", key, err, svg)
		}
	}
}

func TestAKeyPicksItsOwnEvents(t *testing.T) {
	trace := Merge([]Part{recordAlone(NewRecorder, func(tap *Tap) {
		write(tap, "a/1", "")
		write(tap, "b", "")
		tap.Applied(&kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("a/").AsPrefix()}}}, kv.Outcome{})
	})})
	for key, want := range map[string]int{"": 7, "a/1": 4, "a/2": 1, "b": 3, "c": 0} {
		if got := len(trace.page(&Query{Key: key, Limit: 9}).events); got != want {
			t.Errorf("key %q has %d events, want %d", key, got, want)
		}
	}
}

func TestAPrefixPicksTheEventsOfItsKeys(t *testing.T) {
	long := strings.Repeat("é", maxKeyBytes)
	var many kv.Update
	for i := range maxNames + 2 {
		many.Accesses = append(many.Accesses, kv.Access{Key: kv.Data.Key(fmt.Sprintf("t/%d/%d", i/maxNames, i))})
	}
	trace := Merge([]Part{recordAlone(NewRecorder, func(tap *Tap) {
		for _, key := range []string{"a/1", "a/2", "b", long} {
			write(tap, key, "")
		}
		tap.Applied(&kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("a/").AsPrefix()}}}, kv.Outcome{})
		tap.Applied(&many, kv.Outcome{})
	})})
	for prefix, want := range map[string]int{"": 14, "a": 7, "a/1": 4, "a/3": 1, "b": 3, "b/": 0, long: 3, "t/0/3": 1, "t/1/9": 1, "t/2": 0} {
		if got := len(trace.page(&Query{Prefix: prefix, Limit: MaxLimit}).events); got != want {
			t.Errorf("prefix %q has %d events, want %d", prefix, got, want)
		}
	}
}

func TestASectionIsLabelledWithWhatItsNodeWroteInIt(t *testing.T) {
	twin := "b"
	for i := 0; kv.StripeOf(twin) != kv.StripeOf("a"); i++ {
		twin = fmt.Sprint("b", i)
	}
	update := func(key string) *kv.Update { return &kv.Update{Accesses: []kv.Access{{Key: kv.Data.Key(key)}}} }
	for name, act := range map[string]func(*Tap){
		"alone": func(tap *Tap) { write(tap, "a", ""); write(tap, twin, "") },
		"with a peer": func(tap *Tap) {
			tap.Up(2, 1)
			for _, keys := range [][2]string{{"a", twin}, {twin, "a"}} {
				tap.Entered(kv.StripeOf("a"))
				tap.Applied(update(keys[1]), kv.Outcome{}) // The last holder's.
				tap.Sent(2, wire.Message{Body: &wire.Update{Update: update(keys[0])}})
				tap.Exited(kv.StripeOf("a"))
			}
		},
	} {
		var labels []string
		svg := Merge([]Part{recordAlone(NewRecorder, act)}).SVG(Query{Limit: MaxLimit})
		for _, match := range regexp.MustCompile(`class="key"[^>]*>([^<]*)`).FindAllSubmatch(svg, -1) {
			labels = append(labels, string(match[1]))
		}
		if !slices.Equal(labels, []string{"a", twin}) {
			t.Errorf("%s, the sections of a and %s have the labels %q", name, twin, labels)
		}
	}
}

func TestRelationsAreCountedOverAllPages(t *testing.T) {
	atMost := func(a, b *event) bool {
		return a.vector[0] <= b.vector[0] && a.vector[1] <= b.vector[1] && a.vector[2] <= b.vector[2]
	}
	for seed := range uint64(10) {
		trace := randomRun(seed)
		p := trace.page(&Query{Kinds: []Kind{Lock}, From: trace.events[50].At, Limit: 20})
		for _, e := range p.events {
			var got, want [3]int
			for _, other := range trace.events {
				switch {
				case other == e || other.Kind != Lock:
				case atMost(other, e):
					want[0]++
				case atMost(e, other):
					want[1]++
				default:
					want[2]++
				}
			}
			if got[0], got[1], got[2] = p.relate(e); got != want {
				t.Fatalf("seed %d: before, after and beside %v are %v, want %v", seed, e.vector, got, want)
			}
		}
	}
}

func TestASectionIsNotDrawnBeyondItsNodesRecording(t *testing.T) {
	early := recordAlone(NewRecorder, func(tap *Tap) { write(tap, "a", "") })
	late := recordAlone(NewRecorder, func(tap *Tap) { tap.Exited(kv.StripeOf("a")) })
	late.Node, late.Began = 2, time.Second
	l := newLayout(Merge([]Part{early, late}).page(&Query{Limit: 9}), 2)
	if first, second := l.sections[0], l.sections[1]; l.place(second.entered) <= l.place(first.left) {
		t.Error("two turns at one stripe seem to overlap")
	}
}

func TestRecordingIsBounded(t *testing.T) {
	flood := func(tap *Tap) {
		for range maxRecords + 5 {
			tap.Entered(0)
		}
	}
	for first, part := range map[time.Duration]Part{time.Millisecond: recordAlone(NewRecorder, flood), 6 * time.Millisecond: recordAlone(NewTailRecorder, flood)} {
		if len(part.Records) != maxRecords || !part.Truncated || part.Records[0].At != first {
			t.Errorf("%d events from %v, truncated: %t", len(part.Records), part.Records[0].At, part.Truncated)
		}
	}
}

func TestAnIdleTapAllocatesNothing(t *testing.T) {
	var tap Tap
	tap.Up(2, 1)
	u := &kv.Update{Accesses: []kv.Access{{Key: kv.Data.Key("a")}}}
	m := wire.Message{Body: &wire.Update{Update: u}}
	if n := testing.AllocsPerRun(10, func() { tap.Sent(2, m); tap.Received(2, m); tap.Applied(u, kv.Outcome{}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
