package etcd

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// fill sets most fields of a message at random.
func fill(r *rand.Rand, m protoreflect.Message, depth int) {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case r.IntN(4) == 0, depth == 0:
		case field.IsList():
			for list := m.Mutable(field).List(); r.IntN(3) > 0; {
				list.Append(randomValue(r, field, list.NewElement(), depth))
			}
		default:
			m.Set(field, randomValue(r, field, m.NewField(field), depth))
		}
	}
}

func randomValue(r *rand.Rand, field protoreflect.FieldDescriptor, blank protoreflect.Value, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		fill(r, blank.Message(), depth-1)
		return blank
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(field.Enum().Values().Get(r.IntN(field.Enum().Values().Len())).Number())
	}
	return protoreflect.ValueOf(map[protoreflect.Kind]any{
		protoreflect.BytesKind: bytes.Repeat([]byte{0xfb}, r.IntN(3)*pieceBytes+r.IntN(4)), protoreflect.StringKind: "a \"text\"\n",
		protoreflect.BoolKind: true, protoreflect.Int64Kind: int64(r.Uint64()), protoreflect.Uint64Kind: r.Uint64(), protoreflect.Uint32Kind: r.Uint32(),
	}[field.Kind()])
}

func TestEveryAnswerGetsTheJSONOfTheLibrary(t *testing.T) {
	g, r := &gateway{routes: make(map[string]route)}, rand.New(rand.NewPCG(1, 2))
	register(g)
	if g.routes["/v3/kv/lease/revoke"].method == nil {
		t.Error("a method's second path is missing")
	}
	for path, route := range g.routes {
		kind, err := protoregistry.GlobalTypes.FindMessageByName(route.method.Output().FullName())
		for i := 0; i < 10 && err == nil; i++ {
			m := kind.New()
			fill(r, m, 5)
			var got, want bytes.Buffer
			text, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m.Interface())
			encoded, _ := codec{}.Marshal(m.Interface())
			if json.Compact(&want, text) != nil || writeJSON(&got, "", m.Descriptor(), encoded, "") != nil || got.String() != want.String() {
				t.Fatalf("%s answers\n%.500s, want\n%.500s", path, &got, &want)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
