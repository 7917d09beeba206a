// Package reconcile makes a cluster's keys what they should be, for an import or a
// rollback. A Target is read and checked whole. A Diff is its difference from the
// cluster, and writes only that, so whatever was cut short can be run again.
//
// Keys and values wait in temporary files. Memory holds a few dozen bytes for each
// key, however large that is.
package reconcile

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
)

// maxRegions bounds the lists that it takes to see all of a target's keys.
const maxRegions = 256

// A Target is the keys as they should be.
type Target struct {
	entries *spool
	// index is in the order of its keys' digests.
	index []mark
	seed  maphash.Seed
	// tied has the places of the entries that were tied to a lock or a lease.
	tied []int
	// regions has, for the keys with each first part, the prefix that they share. It
	// is nil once there are too many, and then shared has to do.
	regions map[string]string
	shared  string
	losses  map[string]*Loss
}

// A mark stands for an entry.
type mark struct {
	key     keyDigest
	content uint64
	place   int
}

type keyDigest [16]byte

func digestOf(key string) keyDigest {
	sum := sha256.Sum256([]byte(key))
	return keyDigest(sum[:])
}

func compareMark(m mark, key keyDigest) int { return bytes.Compare(m.key[:], key[:]) }

// A Loss is something that Keys of a dump had, and will not have in the cluster.
type Loss struct {
	What  string
	Keys  int
	First string
}

// ReadTarget checks and keeps all entries. The caller closes the result.
func ReadTarget(entries dump.Entries) (_ *Target, err error) {
	t := &Target{seed: maphash.MakeSeed(), regions: map[string]string{}, losses: map[string]*Loss{}}
	t.entries, err = newSpool()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	for e, err := range entries {
		if err == nil {
			err = t.add(e)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(t.index, func(a, b mark) int { return compareMark(a, b.key) })
	return t, t.refuseRepeats()
}

// Close deletes the temporary copy.
func (t *Target) Close() { t.entries.close() }

// Save writes a copy of the entries, which Saved reads.
func (t *Target) Save(w io.Writer) error {
	encoder := gob.NewEncoder(w)
	return t.entries.each(func(_ int, e dump.Entry) error { return encoder.Encode(&e) })
}

// Saved yields the entries that Save wrote.
func Saved(r io.Reader) dump.Entries {
	return func(yield func(dump.Entry, error) bool) {
		for decoder := gob.NewDecoder(r); ; {
			var e dump.Entry
			if err := decoder.Decode(&e); errors.Is(err, io.EOF) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// Len returns the number of keys.
func (t *Target) Len() int { return len(t.index) }

// Losses returns what the keys lose on their way into the cluster.
func (t *Target) Losses() (losses []Loss) {
	for _, what := range slices.Sorted(maps.Keys(t.losses)) {
		losses = append(losses, *t.losses[what])
	}
	return losses
}

func (t *Target) add(e dump.Entry) error {
	switch {
	case e.Key == "" || len(e.Key) > command.MaxKeyBytes:
		return fmt.Errorf("%v has %d bytes; give it 1 to %d", e, len(e.Key), command.MaxKeyBytes)
	case len(e.Value) > command.MaxValueBytes:
		return fmt.Errorf("%v has a value of %d bytes, and the limit is %d; split it up", e, len(e.Value), command.MaxValueBytes)
	case e.TTL != 0 && (e.TTL < command.MinTTL || e.TTL > command.MaxTTL):
		return fmt.Errorf("%v has a ttl that is out of range; give from %v to %.0f seconds", e, command.MinTTL.Seconds(), command.MaxTTL.Seconds())
	}
	if e.Lost != "" {
		if t.losses[e.Lost] == nil {
			t.losses[e.Lost] = &Loss{What: e.Lost, First: e.Key}
		}
		t.losses[e.Lost].Keys++
	}
	if e.Tied {
		t.tied = append(t.tied, t.Len())
	}
	t.widen(e.Key)
	t.index = append(t.index, mark{digestOf(e.Key), t.contentOf(e.Value, e.TTL), len(t.index)})
	return t.entries.add(e)
}

func (t *Target) contentOf(value []byte, ttl time.Duration) uint64 {
	return maphash.Bytes(t.seed, value) + maphash.Comparable(t.seed, ttl.Round(time.Microsecond))
}

// widen makes the regions cover a key. They spare a small import the listing of a large
// cluster, and keep the lists of a token with several grants within those.
func (t *Target) widen(key string) {
	if t.Len() == 0 {
		t.shared = key
	}
	t.shared = sharedPrefix(t.shared, key)
	if t.regions == nil {
		return
	}
	first, _, _ := strings.Cut(key, "/")
	if region, known := t.regions[first]; known {
		key = sharedPrefix(region, key)
	}
	t.regions[first] = key
	if len(t.regions) > maxRegions {
		t.regions = nil
	}
}

func sharedPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// prefixes cover each of the target's keys exactly once.
func (t *Target) prefixes() (prefixes []string) {
	if t.regions == nil {
		return []string{t.shared}
	}
	for _, region := range slices.Sorted(maps.Values(t.regions)) {
		if len(prefixes) == 0 || !strings.HasPrefix(region, prefixes[len(prefixes)-1]) {
			prefixes = append(prefixes, region)
		}
	}
	return prefixes
}

func (t *Target) find(key string) (mark, bool) {
	i, found := slices.BinarySearchFunc(t.index, digestOf(key), compareMark)
	if !found {
		return mark{}, false
	}
	return t.index[i], true
}

func (t *Target) refuseRepeats() error {
	for i := 1; i < len(t.index); i++ {
		if a, b := t.index[i-1], t.index[i]; a.key == b.key {
			return t.entries.each(func(place int, e dump.Entry) error {
				if place == max(a.place, b.place) {
					return fmt.Errorf("%v is given twice; keep one", e)
				}
				return nil
			})
		}
	}
	return nil
}
