package client

import (
	"encoding/json"
	"reflect"
	"testing"
)

const samplePage = ` { "items" : [ {"key":"a\"\\\n","value":"","revision":7,"created":3,"version":2,"ttl":1.5,"ttl_left":1e-1},
{"key_base64":"/w==","value_base64":"/gA=","lock":"é","lease":"0a","later":[{"x":"}"}]},
{"key":"\u00e9\ud83d\ude00\t\/","size": 9 } ], "revision":9, "later":null, "more":true}`

func TestAPageIsReadAsPackageJSONReadsIt(t *testing.T) {
	var want struct{ Items []itemJSON }
	if err := json.Unmarshal([]byte(samplePage), &want); err != nil {
		t.Fatal(err)
	}
	got, err := readPage([]byte(samplePage))
	if err != nil || got.revision != 9 || !got.more || len(got.items) != len(want.Items) {
		t.Fatalf("got %+v and %v", got, err)
	}
	for i, item := range want.Items {
		if !reflect.DeepEqual(got.items[i], item.item(9)) {
			t.Errorf("got %+v; want %+v", got.items[i], item.item(9))
		}
	}
}

func TestAPageThatIsCutOffAnywhereIsRefused(t *testing.T) {
	for end := range len(samplePage) {
		if _, err := readPage([]byte(samplePage[:end])); err == nil {
			t.Fatalf("accepted %s", samplePage[:end])
		}
	}
}

// FuzzPage checks that no answer panics, and that every key arrives as it was sent.
func FuzzPage(f *testing.F) {
	f.Add(samplePage)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = readPage([]byte(text))
		key := string([]rune(text))
		quoted, _ := json.Marshal(key)
		got, err := readPage([]byte(`{"items":[{"key":` + string(quoted) + `}]}`))
		if err != nil || got.items[0].Key != key {
			t.Fatalf("%s is read as %+v, %v", quoted, got, err)
		}
	})
}
