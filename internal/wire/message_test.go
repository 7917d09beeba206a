package wire

import (
	"reflect"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// fill sets every exported field, so that one left out of a layout is noticed.
// Numbers differ from their neighbours, and stay within every field's range.
func fill(v reflect.Value, n *int) {
	*n = *n%8 + 1
	switch p := v.Addr().Interface().(type) {
	case *lockmgr.Message:
		*p = lockmgr.Message{Kind: lockmgr.KindRequest, Stripe: 3, Time: 4}
		return
	case *Backlog:
		*p = BacklogFull
		return
	case *kv.Rules:
		*p = kv.NewRules
		return
	case *kv.Key:
		*p = "kkey"
		return
	case *kv.Update:
		defer func() {
			p.Accesses[0].Effect, p.Accesses[1] = kv.Put, kv.Access{Key: "lother", Read: 5, Effect: kv.Delete}
			p.Accesses[0].Record.Omitted = 0 // Only a read leaves a value out.
			p.Seal()
		}()
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, n)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), n)
		}
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("text")
	default:
		v.Set(reflect.ValueOf(*n).Convert(v.Type()))
	}
}

func samples() (all []Message) {
	for kind := range Kinds {
		body := kinds[kind].make()
		fill(reflect.ValueOf(body).Elem(), new(int))
		all = append(all, Message{Epoch: cluster.Epoch(kind), Time: 1 << 40, Body: body})
	}
	return append(all, Message{Body: &Ping{}}, Message{Body: &History{More: true}}, Message{Body: &History{Gone: true}})
}

func frameOf(messages ...Message) []byte {
	return slices.Concat(framesOf(messages...)...)
}

func framesOf(messages ...Message) (frames [][]byte) {
	e := NewEncoder(func(frame []byte) { frames = append(frames, slices.Clone(frame)) })
	for _, m := range messages {
		e.Append(m)
	}
	e.Flush()
	return frames
}

func TestEveryMessageRoundTrips(t *testing.T) {
	for _, m := range samples() {
		frame := frameOf(m, m)
		if got, err := Decode(nil, frame); err != nil || !reflect.DeepEqual(got, []Message{m, m}) {
			t.Errorf("%v: %+v came back as %+v, %v", m.Body.Kind(), m.Body, got, err)
		}
		for n := 1; n < len(frame)/2; n++ {
			if _, err := Decode(nil, frame[:n]); err == nil {
				t.Errorf("%v decodes from its first %d bytes", m.Body.Kind(), n)
			}
		}
	}
}

// maxDecodeBytes allows for the messages themselves, and for the allocator's rounding.
const maxDecodeBytes = codec.MaxClaimBytes * 5 / 4

func decodeWithinBudget(t *testing.T, frame []byte) (messages []Message, err error) {
	if took := allocs.Bytes(func() { messages, err = Decode(nil, frame) }); took > maxDecodeBytes {
		t.Fatalf("a frame of %d bytes took %d to decode", len(frame), took)
	}
	return messages, err
}

// reads returns an update that is as small as can be for the memory that it takes.
func reads(accesses int) *kv.Update {
	u := &kv.Update{Accesses: slices.Repeat([]kv.Access{{Key: "ka"}}, accesses)}
	u.Seal()
	return u
}

func TestOneBudgetCoversAWholeFrame(t *testing.T) {
	for name, frame := range map[string][]byte{
		"large updates":   frameOf(slices.Repeat([]Message{{Body: &Update{reads(50_000)}}}, 20)...),
		"nested updates":  frameOf(Message{Body: &History{Updates: slices.Repeat([]*kv.Update{reads(50_000)}, 20)}}),
		"empty updates":   frameOf(Message{Body: &History{Updates: slices.Repeat([]*kv.Update{reads(0)}, 500_000)}}),
		"long lists":      frameOf(slices.Repeat([]Message{{Body: &Promise{ReadLeases: make([]ReadLease, 100_000)}}}, 10)...),
		"many messages":   frameOf(slices.Repeat([]Message{{Body: &Activate{}}}, MaxFrameMessages+1)...),
		"an unknown kind": {byte(Kinds), 0, 0},
	} {
		if _, err := decodeWithinBudget(t, frame); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestAFrameThatIsNotFullTakesTheLargestMessage(t *testing.T) {
	// Half a MiB of the densest transactions, and then a release that parks a full queue.
	largest := &History{Updates: append(slices.Repeat([]*kv.Update{reads(256)}, (512<<10)/len(reads(256).Encoded())), reads(5001))}
	for _, body := range []Body{&Activate{}, &Update{reads(1)}, &Logged{reads(256)}} {
		count, full := 0, false
		for e := NewEncoder(func([]byte) { full = true }); !full; count++ {
			e.Append(Message{Body: body})
		}
		frame := frameOf(append(slices.Repeat([]Message{{Body: body}}, count-1), Message{Body: largest})...)
		if _, err := decodeWithinBudget(t, frame); err != nil {
			t.Errorf("after %d of %v: %v", count, body.Kind(), err)
		}
	}
}

func TestAnUpdateThatFitsIsGivenAFrameOfItsOwn(t *testing.T) {
	for _, fits := range []bool{true, false} {
		u := &kv.Update{Accesses: []kv.Access{{Key: "k", Effect: kv.Put, Record: kv.Record{Value: make([]byte, MaxFrameBytes-64)}}}}
		for u.Seal(); Fits(u); u.Seal() {
			u.Label.Author += "x"
		}
		if fits {
			u.Label.Author = u.Label.Author[1:]
			u.Seal()
		}
		frames := framesOf(Message{Body: &Activate{}}, Message{Body: &Logged{u}})
		if len(frames) != 2 || len(frames[1]) <= MaxFrameBytes != fits {
			t.Errorf("an update that fits (%t) ends %d frames with one of %d bytes", fits, len(frames), len(frames[len(frames)-1]))
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range samples() {
		f.Add(frameOf(m))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		messages, err := decodeWithinBudget(t, frame)
		if err != nil {
			return
		}
		if again, err := Decode(nil, frameOf(messages...)); err != nil || !reflect.DeepEqual(again, messages) {
			t.Fatalf("%+v came back as %+v, %v", messages, again, err)
		}
	})
}

func TestWhatALaterReleaseAddsIsSkipped(t *testing.T) {
	for _, m := range samples() {
		frame := slices.Clone(frameOf(m))
		grown := slices.Concat(frame[:len(frame)-1], []byte{3, 0xff, 0xff, 0xff}, frame)
		if got, err := Decode(nil, grown); err != nil || !reflect.DeepEqual(got, []Message{m, m}) {
			t.Errorf("%v with more fields came back as %+v, %v", m.Body.Kind(), got, err)
		}
	}
	got, err := Decode(nil, frameOf(Message{Body: &End{Cause: cluster.Cause{Reason: cluster.Reasons}}}))
	if err != nil || got[0].Body.(*End).Cause.Reason != cluster.Unknown {
		t.Errorf("a new reason came back as %+v, %v", got, err)
	}
}
