package dump

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func readAll(text, format string) (all []Entry, _ error) {
	for e, err := range Read(strings.NewReader(text), format, new(Summary)) {
		if err != nil {
			return nil, err
		}
		all = append(all, e)
	}
	return all, nil
}

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(content))
}

func TestADumpThatIsCutOffAnywhereIsRefused(t *testing.T) {
	for format, keys := range map[string]int{"etcd": 4, "consul": 5} {
		whole := sample(t, format)
		if all, err := readAll(strings.ReplaceAll(whole, "\n", "\r\n"), format); err != nil || len(all) != keys {
			t.Fatalf("%s: got %v and %v", format, all, err)
		}
		for end := range len(whole) {
			if _, err := readAll(whole[:end], format); err == nil {
				t.Fatalf("%s: accepted %s", format, whole[:end])
			}
		}
	}
}

func TestABadDumpIsNamed(t *testing.T) {
	huge := strings.Repeat("a", maxEntryBytes+1)
	for _, c := range [][3]string{
		{"latchkey", "\r\n\n" + `{"key":"a"}`, "line 3: it needs exactly one of value and value_base64"},
		{"latchkey", `{"key":"a","value":1}`, "the field value cannot be a JSON number"},
		{"latchkey", `"a"`, "not an object"},
		{"latchkey", `{"key":"a","value":"1","tll":5}`, `"tll"`},
		{"latchkey", `{"key":"a","key":"b","value":"1"}`, "duplicate"},
		{"latchkey", `{"key":"a","value":"caf` + "\xe9" + `"}`, "not UTF-8"},
		{"latchkey", `{"key":"\ud800","value":""}`, "surrogate"},
		{"latchkey", `{"key":"a","value_base64":"!"}`, "base64"},
		{"latchkey", `[{"key":"a","value":"true"}]`, "write one key on each line"},
		{"latchkey", huge, "line 1 is longer"},
		{"etcd", sample(t, "etcd-limited"), "--limit"},
		{"etcd", sample(t, "etcd") + sample(t, "etcd"), "more follows"},
		{"etcd", `{"kvs":[{"key":"YQ=="},{"key":"!"}]}`, "entry 2"},
		{"etcd", `{"kvs":[{"key":"` + huge + huge + `"}]}`, "entry 1 is larger"},
		{"etcd", `{"kvs":[{"key":"YQ=="},{"key":"Yg=="}]}`, "--keys-only"},
		{"etcd", `{"header":{"revision":-1}}`, `"-1" is not a revision`},
		{"consul", `[{"key":"a","value":"!"}]`, "not base64"},
		{"latchkey", `[{"Key":"a","Flags":0,"Value":null}]`, "give --format consul"},
		{"consul", `[{"key":"a"}]`, `"a" has no value`},
		{"consul", sample(t, "etcd"), "give --format etcd"},
	} {
		if _, err := readAll(c[1], c[0]); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%.80s: got %v; want %s", c[1], err, c[2])
		}
	}
}

func TestAFolderOfConsulsHTTPAPIIsAnEmptyKey(t *testing.T) {
	all, err := readAll(`[{"LockIndex":0,"Key":"a/","Flags":0,"Value":null},{"Key":"a/b","Value":"MQ=="}]`, "consul")
	if want := []Entry{{Key: "a/"}, {Key: "a/b", Value: []byte("1")}}; err != nil || !reflect.DeepEqual(all, want) {
		t.Fatalf("got %v and %v", all, err)
	}
}

// FuzzRead checks that no input panics, that a document is taken only if it is whole JSON,
// and that whatever was read survives an export and an import.
func FuzzRead(f *testing.F) {
	for _, name := range []string{"etcd", "etcd-limited", "consul"} {
		f.Add(sample(f, name))
	}
	f.Add(`{"key":"a","value":"\u00e9","ttl":1.5,"more":true}` + "\r\n\n" + `{"key_base64":"/w==","value_base64":"","lease":"0a"}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range Formats {
			all, err := readAll(text, format)
			if err == nil && format != "latchkey" && !json.Valid([]byte(text)) {
				t.Fatalf("%s: accepted what is not JSON", format)
			}
			for _, e := range all {
				if e.Key == "" {
					continue // The importer refuses it.
				}
				exported, _ := json.Marshal(struct {
					KeyJSON
					ValueJSON
				}{KeyOf(e.Key), ValueOf(e.Value)})
				again, err := readAll(string(exported), "latchkey")
				if err != nil || len(again) != 1 || again[0].Key != e.Key || string(again[0].Value) != string(e.Value) {
					t.Fatalf("%s: %s is read as %v, %v", format, exported, again, err)
				}
			}
		}
	})
}
