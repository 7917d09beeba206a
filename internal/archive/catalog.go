package archive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Catalog is the objects of one cluster, each kind in the order of their ends.
type Catalog struct{ fulls, batches []object }

// A Point is a revision, with a time at which it was the latest.
type Point struct {
	Revision kv.Revision `json:"revision"`
	Time     time.Time   `json:"time"`
}

func (p Point) String() string {
	return fmt.Sprintf("revision %d (%s)", p.Revision, p.Time.UTC().Format(TimeLayout))
}

// TimeLayout is how a Point's time is written.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// A Stretch is a part of the past, every revision of which can be restored.
type Stretch struct {
	From Point `json:"from"`
	To   Point `json:"to"`
}

// Stretches returns all that can be restored, oldest first. Between two there is a gap.
func (c Catalog) Stretches() (list []Stretch) {
	for _, f := range c.fulls {
		if len(list) == 0 || f.last > list[len(list)-1].To.Revision {
			list = append(list, Stretch{f.end(), c.route(f, kv.MaxRevision).end()})
		}
		if s := &list[len(list)-1]; f.time.After(s.To.Time) {
			s.To.Time = f.time
		}
	}
	return list
}

// Size returns the number of objects, and their bytes.
func (c Catalog) Size() (objects int, bytes int64) {
	for _, o := range c.all() {
		objects, bytes = objects+1, bytes+o.bytes
	}
	return objects, bytes
}

func (c Catalog) all() []object { return slices.Concat(c.fulls, c.batches) }

// Latest returns the highest revision that any object has.
func (c Catalog) Latest() (latest kv.Revision) {
	for _, list := range [...][]object{c.fulls, c.batches} {
		if len(list) > 0 {
			latest = max(latest, list[len(list)-1].last)
		}
	}
	return latest
}

// upTo returns the objects of a list that end by a revision.
func upTo(list []object, r kv.Revision) []object {
	return list[:sort.Search(len(list), func(i int) bool { return list[i].last > r })]
}

// A route is a full backup, and batches that follow it without a gap.
type route []object

func (r route) end() Point { return r[len(r)-1].end() }

// route leads from a full backup as far towards a revision as it can.
func (c Catalog) route(from object, to kv.Revision) route {
	r := route{from}
	for _, b := range c.batches[len(upTo(c.batches, from.last)):] {
		reach := r.end().Revision
		if reach >= to {
			break
		}
		if b.after <= reach && reach < b.last {
			r = append(r, b)
		}
	}
	return r
}

// A loss is a range of revisions that an object once had. If it is empty, a full backup is lost
// that came before the earliest.
type loss struct{ after, last kv.Revision }

// losses returns what the other objects prove to be missing.
func (c Catalog) losses() (list []loss) {
	objects := c.all()
	if len(objects) == 0 {
		return nil
	}
	slices.SortFunc(objects, func(a, b object) int { return cmp.Compare(a.after, b.after) })
	reach := objects[0].after
	if len(c.fulls) == 0 || len(upTo(c.batches, c.fulls[0].after)) > 0 {
		list = append(list, loss{reach, reach})
	}
	for _, o := range objects {
		if o.after > reach {
			list = append(list, loss{reach, o.after})
		}
		reach = max(reach, o.last)
	}
	return list
}

var errNoRoute = errors.New("cannot be restored")

// routeTo returns the shortest way to a revision.
func (c Catalog) routeTo(r kv.Revision) (route, error) {
	if fulls := upTo(c.fulls, r); len(fulls) > 0 {
		if way := c.route(fulls[len(fulls)-1], r); way.end().Revision >= r {
			return way, nil
		}
	}
	return nil, fmt.Errorf("revision %d %w", r, errNoRoute)
}

// around returns the point from which a time's stretch begins, and the batches among which its
// last update is. There are none if nothing has followed that point.
func (c Catalog) around(t time.Time) (from Point, near []object, err error) {
	stretches := c.Stretches()
	i := sort.Search(len(stretches), func(i int) bool { return stretches[i].From.Time.After(t) }) - 1
	// What followed the end of a stretch is unknown, unless that is the end of the archive.
	if i < 0 || t.After(stretches[i].To.Time) && stretches[i].To.Revision < c.Latest() {
		return Point{}, nil, fmt.Errorf("%s %w", t.UTC().Format(TimeLayout), errNoRoute)
	}
	from = stretches[i].From
	batches := upTo(c.batches, stretches[i].To.Revision)
	batches = batches[len(upTo(batches, from.Revision)):]
	turn := sort.Search(len(batches), func(i int) bool { return batches[i].time.After(t) })
	return from, batches[max(turn-1, 0):min(turn+2, len(batches))], nil
}

// expiredBelow returns the revision below which no restore of a time from the cutoff on needs a
// full backup, and up to which it needs no batch. It is zero if no full backup has expired.
func expiredBelow(fulls []object, cutoff time.Time) (below kv.Revision) {
	for _, f := range fulls {
		if f.time.After(cutoff) {
			break
		}
		if f.last > fulls[0].last {
			below = f.last
		}
	}
	return below
}
