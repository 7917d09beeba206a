// Package dump reads and writes keys outside a cluster: as Latchkey's JSON lines, as a
// tree of files, and as what etcd's and Consul's tools print. A reader holds one
// entry in memory at a time.
package dump

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// maxEntryBytes bounds an entry's text. JSON may spend six bytes on one of a value.
const maxEntryBytes = 7 * command.MaxValueBytes

// An Entry is one key of a dump.
type Entry struct {
	Key   string
	Value []byte
	TTL   time.Duration
	// Tied is set if the key was to end with a lock or a lease.
	Tied bool

	// Line is where it stands in JSON lines, and else zero.
	Line int
	// Lost names what the dump says of the key that Latchkey cannot keep.
	Lost string
}

// Entries ends after its first error.
type Entries = iter.Seq2[Entry, error]

// String names e for an error.
func (e Entry) String() string {
	if e.Line > 0 {
		return fmt.Sprintf("line %d, the key %.64q", e.Line, e.Key)
	}
	return fmt.Sprintf("the key %.64q", e.Key)
}

// Formats are the names that Read takes.
var Formats = []string{"latchkey", "etcd", "consul"}

// A Summary is what a dump says of itself.
type Summary struct {
	// Revision is etcd's when it made the dump, and zero for other formats.
	Revision uint64
	// BrokenOff is set if the last of the JSON lines says that more follow.
	BrokenOff bool
}

// Read yields the entries of a dump, which is UTF-8 in one of the Formats. It has filled
// in the summary once it has yielded them all.
func Read(text io.Reader, format string, summary *Summary) Entries {
	return entries(func(yield func(Entry) bool) error {
		in := bufio.NewReaderSize(text, 64<<10)
		if seen := formatOf(in); seen != "" && seen != format {
			return fmt.Errorf("this looks like a dump of %s, not of %s; give --format %[1]s", seen, format)
		}
		switch format {
		case "etcd":
			return readEtcd(in, summary, yield)
		case "consul":
			return readConsul(in, yield)
		}
		return readLines(in, summary, yield)
	})
}

// formatOf returns the format that a dump begins like, if there is one.
func formatOf(in *bufio.Reader) string {
	start, _ := in.Peek(2 * command.MaxKeyBytes) // If it fails, so will the next read.
	start = bytes.Join(bytes.Fields(bytes.ToLower(start)), nil)
	switch {
	case bytes.HasPrefix(start, []byte(`{"key`)):
		return "latchkey"
	case bytes.HasPrefix(start, []byte(`{"header"`)):
		return "etcd"
	// Without flags it may be Latchkey's lines in brackets, whose values are not base64.
	case bytes.HasPrefix(start, []byte(`[{`)) && bytes.Contains(start, []byte(`"flags":`)):
		return "consul"
	}
	return ""
}

// entries makes a sequence of a reader, which need not look at what yield returns
// before it fails.
func entries(read func(yield func(Entry) bool) error) Entries {
	return func(yield func(Entry, error) bool) {
		wanted := true
		err := read(func(e Entry) bool {
			wanted = yield(e, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(Entry{}, err)
		}
	}
}
