package archive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/archive/place"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A kind is that of an object, and names its folder.
type kind string

const (
	full  kind = "full"
	batch kind = "updates"
)

// An object is a full backup or a batch.
type object struct {
	kind kind
	// A batch has the updates above after, up to last. A full backup is of last, and says that no
	// batch was sent for those updates. That tells a gap from an object that has been lost.
	after, last kv.Revision
	// time is when a full backup was cut, or a batch's last update was made.
	time time.Time
	// name is within the place.
	name  string
	bytes int64
}

func (o object) end() Point { return Point{o.last, o.time} }

const (
	timeLayout = "20060102T150405.000Z"
	encrypted  = ".age"
)

var nameSyntax = regexp.MustCompile(`^(\d{16})-(\d{16})-([\dT.]+Z)-[\da-f]{8}\.zst(\.age)?$`)

// nameStart is what an object's name begins with. Names sort by it.
func nameStart(last kv.Revision) string { return fmt.Sprintf("%016d-", last) }

// A shelf is one cluster's part of a place.
type shelf struct {
	place.Place
	cluster cluster.ID
}

func (s shelf) folder(k kind) string { return path.Join(s.cluster.String(), string(k)) }

// named gives o a name that no other object has had.
func (s shelf) named(o object, encrypt bool) object {
	o.name = fmt.Sprintf("%s/%s%016d-%s-%08x.zst", s.folder(o.kind), nameStart(o.last), o.after, o.time.UTC().Format(timeLayout), rand.Uint32())
	if encrypt {
		o.name += encrypted
	}
	return o
}

// list returns the objects of a kind that end from one revision up to another, in the order of their ends.
func (s shelf) list(ctx context.Context, k kind, from, to kv.Revision) (objects []object, err error) {
	err = s.visit(ctx, k, from, to, func(name string, bytes int64) {
		if parts := nameSyntax.FindStringSubmatch(path.Base(name)); parts != nil {
			last, _ := strconv.ParseUint(parts[1], 10, 64)
			after, _ := strconv.ParseUint(parts[2], 10, 64)
			at, _ := time.Parse(timeLayout, parts[3])
			objects = append(objects, object{k, kv.Revision(after), kv.Revision(last), at, name, bytes})
		}
	})
	return objects, err
}

// remove deletes the objects of a kind that end below a revision, even those that were never finished.
func (s shelf) remove(ctx context.Context, k kind, below kv.Revision) error {
	var names []string
	err := s.visit(ctx, k, 0, below-1, func(name string, _ int64) {
		if nameSyntax.MatchString(strings.TrimSuffix(path.Base(name), place.Unfinished)) {
			names = append(names, name)
		}
	})
	if err != nil {
		return err
	}
	return s.Delete(ctx, names)
}

func (s shelf) visit(ctx context.Context, k kind, from, to kv.Revision, visit func(name string, bytes int64)) error {
	beyond := nameStart(to + 1)
	for e, err := range s.List(ctx, s.folder(k), nameStart(from)) {
		if err != nil || e.Name > beyond {
			return err
		}
		visit(s.folder(k)+"/"+e.Name, e.Bytes)
	}
	return nil
}
