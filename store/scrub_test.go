package store

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A key that is written again escapes the purge, and its dead record stays on the disk until the tour comes by.
func TestAScrubWaitsForWhatHasReplacedADeadRecord(t *testing.T) {
	f := newFixture(t)
	f.SetSlice(1)
	secret := kv.Record{Value: []byte("hunter2")}
	for _, name := range []string{"z/1", "z/2", "z/3"} {
		f.put(name, secret)
	}
	f.flush(keepAll)
	f.apply(kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("z/").AsPrefix()}}})
	end := f.Revision()
	f.flush(keepAll)
	f.apply(kv.Update{Erase: end, Rules: kv.NewRules, Accesses: []kv.Access{f.putting("z/2", kv.Record{})}})
	for i := range 100 {
		f.put(fmt.Sprint(i), kv.Record{})
	}
	for f.Usage().Purging {
		f.purgeOnce()
	}
	f.scrubOf(end, secret.Value)
}

// A block of the past lies under the key of its last version.
func TestAScrubLeavesNoNameOfADeletedKey(t *testing.T) {
	f := newFixture(t)
	f.put("z/hunter2", kv.Record{})
	f.apply(kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("z/").AsPrefix()}}})
	end := f.Revision()
	f.apply(kv.Update{Erase: end, Rules: kv.NewRules, Accesses: []kv.Access{f.putting("a", kv.Record{})}})
	f.scrubOf(end, []byte("hunter2"))
}

// scrubOf scrubs up to a revision, after which no entry may hold a secret.
func (f *fixture) scrubOf(end kv.Revision, secret []byte) {
	for f.Usage().Scrubbed < end {
		f.flush(Retention{Bytes: 1 << 30, Above: 1, End: end})
	}
	disk := imageLayers(f.image, f.damage)
	for _, space := range spaces {
		for k, e := range disk.span(space.All()) {
			if bytes.Contains(append([]byte(k), e...), secret) {
				f.t.Errorf("%q still holds the secret", k)
			}
		}
	}
}
