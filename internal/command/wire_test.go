package command

import (
	"reflect"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// fill sets every exported field, so that one left out of a layout is noticed. It
// stops at a depth, since a type may hold others of its kind.
func fill(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Interface:
	case reflect.Pointer:
		if depth > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), depth-1)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !slices.Contains([]string{"Omitted", "Range", "Selection"}, field.Name) { // Those belong to readings, which stay on their node.
				fill(value, depth)
			}
		}
	case reflect.Slice:
		if depth > 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0), depth-1)
		} else if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes([]byte{1})
		}
	case reflect.Array:
		fill(v.Index(0), depth)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("key") // It is valid at either end of a span.
	default:
		v.Set(reflect.ValueOf(2).Convert(v.Type()))
	}
}

func TestEveryRequestReachesAMemberWhole(t *testing.T) {
	for tag, blank := range blankRequests {
		w := Write{Command: blank()}
		fill(reflect.ValueOf(&w).Elem(), 4)
		fill(reflect.ValueOf(w.Command).Elem(), 4)
		if a, ok := w.Command.(*Acquire); ok {
			w.Command = a.Begin(&w, Attempt{Member: cluster.Member{Boot: 7}, Number: 9}).Resume(true)
		}
		data := w.Marshal()
		got, err := UnmarshalWrite(data)
		if err != nil || !reflect.DeepEqual(got, w) {
			t.Errorf("request %d: %+v became %+v (%v)", tag, w.Command, got.Command, err)
		}
		for cut := range data {
			if _, err := UnmarshalWrite(data[:cut]); err == nil {
				t.Errorf("request %d decodes from its first %d bytes", tag, cut)
			}
		}
	}
}

func TestAnAnswerReachesAFollowerWhole(t *testing.T) {
	var a Answer
	fill(reflect.ValueOf(&a).Elem(), 4)
	if got, err := UnmarshalAnswer(a.Marshal()); err != nil || !reflect.DeepEqual(got, a) {
		t.Errorf("%+v became %+v (%v)", a, got, err)
	}
}

func TestAForwardedWriteKeepsItsFirstIdentity(t *testing.T) {
	plain := Write{Command: &Release{Name: "a", Token: 1}}
	first := plain.Forwarded(1, 1, 40)
	if again := first.Forwarded(1, 2, 50); !first.Keyed() || again.ID != first.ID || *again.Since != 40 {
		t.Errorf("%+v is forwarded again as %+v", first, again)
	}
	if other := plain.Forwarded(1, 2, 40); other.ID == first.ID {
		t.Error("two writes share an id")
	}
	for forgotten, want := range map[kv.Revision]bool{40: false, 41: true} {
		if first.Outdated(forgotten) != want || plain.Outdated(forgotten) {
			t.Errorf("with receipts forgotten up to %d, outdated is not %t", forgotten, want)
		}
	}
}
