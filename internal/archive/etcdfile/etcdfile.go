// Package etcdfile reads and writes the file of `etcdctl snapshot save`, as etcd 3.4 to 3.7 have it.
//
// That is a bbolt database and then its SHA-256. It has every version of a key that is not yet
// compacted, in the order of revisions, where a store has the latest in the order of names. Each
// direction sorts in a bounded window, since bbolt is quick to fill only in order.
package etcdfile

import (
	"encoding/binary"

	"github.com/tidwall/btree"
)

// etcd's names for its buckets, and for entries of the last two.
const (
	keyBucket, leaseBucket = "key", "lease"
	userBucket, roleBucket = "authUsers", "authRoles"
	authBucket, metaBucket = "auth", "meta"

	authEnabled, authRevision         = "authEnabled", "authRevision"
	scheduledCompact, finishedCompact = "scheduledCompactRev", "finishedCompactRev"
)

// The key of a version is its revision, an underscore, and its place within the revision. That of a
// deletion has a mark after those.
const (
	revisionBytes = 17
	deletionMark  = 't'
)

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func revisionKey(revision, place uint64) []byte {
	return binary.BigEndian.AppendUint64(append(number(revision), '_'), place)
}

// Is reports whether a file that begins with these bytes is a bbolt database, as etcd's is.
func Is(head []byte) bool {
	return len(head) >= HeadBytes && binary.LittleEndian.Uint32(head[HeadBytes-4:]) == 0xED0CDAED
}

// HeadBytes is how much Is needs.
const HeadBytes = 20

// windowBytes bounds the memory for sorting, where an entry takes entryBytes beside its name.
var windowBytes = 48 << 20

const entryBytes = 80

// A window holds the lowest of some names, as many as fit.
type window[V any] struct {
	entries btree.Map[string, V]
	bytes   int
	// It takes the names from one on and, once it has overflowed, below another.
	from, below string
}

// inOrder visits what scan leaves in a window, in the order of names. It scans once for each windowful.
func inOrder[V any](scan func(*window[V]) error, visit func(name string, value V) error) (err error) {
	for from := ""; ; {
		w := window[V]{from: from}
		if err := scan(&w); err != nil {
			return err
		}
		w.entries.Scan(func(name string, value V) bool {
			err = visit(name, value)
			return err == nil
		})
		if from = w.below; err != nil || from == "" {
			return err
		}
	}
}

func (w *window[V]) takes(name []byte) bool {
	return string(name) >= w.from && (w.below == "" || string(name) < w.below)
}

func (w *window[V]) set(name []byte, value V) {
	if !w.takes(name) {
		return
	}
	if _, replaced := w.entries.Set(string(name), value); !replaced {
		w.bytes += len(name) + entryBytes
	}
	for w.bytes > windowBytes && w.entries.Len() > 1 {
		w.below, _, _ = w.entries.PopMax()
		w.bytes -= len(w.below) + entryBytes
	}
}

func (w *window[V]) delete(name []byte) {
	if _, deleted := w.entries.Delete(string(name)); deleted {
		w.bytes -= len(name) + entryBytes
	}
}
