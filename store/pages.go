package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// bbolt trusts its pages. One flipped bit can send it round a cycle for ever,
// or make it allocate gigabytes, and its own Tx.Check is no more wary. So this walk holds
// the pages against version 2 of its layout. Before bbolt sees a file, it checks the branches,
// the list of free pages and the first leaves of each bucket. The other leaves are most of a
// large file, and are checked while it is in use. Keys and values are left to the entries' checksums.

const (
	pageHeaderBytes   = 16 // Id (8), kind (2), count (2), further pages (4).
	elementBytes      = 16
	bucketHeaderBytes = 16 // Root page (8), sequence (8).

	maxPageBytes = 64 << 10
	leavesAtOpen = 1024

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
)

var native = binary.NativeEndian

type pageID uint64

// boltMeta is the content of each of a file's first two pages.
type boltMeta struct {
	_, _, PageBytes, _ uint32
	Root, _            pageID
	Freelist, Pages    pageID
	Commit, Checksum   uint64
}

func readBoltMeta(file []byte, offset int) (m boltMeta, err error) {
	data := file[min(offset+pageHeaderBytes, len(file)):]
	n, err := binary.Decode(data, native, &m)
	if err != nil {
		return m, fmt.Errorf("it is cut short at %d bytes", len(file))
	}
	sum := fnv.New64a()
	_, _ = sum.Write(data[:n-8]) // It cannot fail.
	if sum.Sum64() != m.Checksum {
		// bbolt would fall back on the other header, and silently lose a commit.
		// A header lies in one sector, so no crash can have torn it.
		return m, fmt.Errorf("its header at byte %d fails its checksum", offset)
	}
	return m, nil
}

func latestBoltMeta(file []byte) (boltMeta, error) {
	first, err := readBoltMeta(file, 0)
	if err != nil {
		return first, err
	}
	second, err := readBoltMeta(file, int(first.PageBytes))
	if second.Commit > first.Commit {
		return second, err
	}
	return first, err
}

// checkPages reports whether each page of a bbolt file is either free or in its tree,
// exactly once, and well formed. Of each bucket it reads about so many leaves.
func checkPages(ctx context.Context, file []byte, m boltMeta, leaves int) error {
	if want := int(m.Pages) * int(m.PageBytes); len(file) < want {
		return fmt.Errorf("it is cut short at %d of %d bytes", len(file), want)
	}
	w := &pageWalk{ctx: ctx, leaves: leaves, left: leaves, file: file, pageBytes: int(m.PageBytes), visited: make([]bool, m.Pages)}
	if err := w.visit(0, 2); err != nil {
		return err
	}
	if err := w.freelist(m.Freelist); err != nil {
		return err
	}
	if _, err := w.tree(m.Root, true); err != nil {
		return err
	}
	if lost := slices.Index(w.visited, false); lost >= 0 && !w.skipped {
		return fmt.Errorf("page %d is neither used nor free", lost)
	}
	return nil
}

type pageWalk struct {
	file      []byte
	pageBytes int
	visited   []bool
	ctx       context.Context
	// left is how many more leaves of this bucket are read, and skipped is set once one was not.
	leaves, left int
	skipped      bool
}

// visit marks a run of pages as seen. It refuses one that was seen before, so a
// cycle in a damaged file cannot make the walk go on for ever.
func (w *pageWalk) visit(first, count pageID) error {
	if pages := pageID(len(w.visited)); first >= pages || count > pages-first {
		return fmt.Errorf("page %d reaches beyond the end", first)
	}
	for id := first; id < first+count; id++ {
		if w.visited[id] {
			return fmt.Errorf("page %d is used twice", id)
		}
		w.visited[id] = true
	}
	return nil
}

// A page includes the further pages into which it overflows.
type page []byte

func (p page) kind() uint16 { return native.Uint16(p[8:]) }
func (p page) count() int   { return int(native.Uint16(p[10:])) }

func (w *pageWalk) page(id pageID) (page, error) {
	if err := cmp.Or(w.ctx.Err(), w.visit(id, 1)); err != nil {
		return nil, err
	}
	p := w.file[int(id)*w.pageBytes:]
	if pageID(native.Uint64(p)) != id {
		return nil, fmt.Errorf("page %d bears another number", id)
	}
	further := int(native.Uint32(p[12:]))
	if further > 0 {
		if err := w.visit(id+1, pageID(further)); err != nil {
			return nil, err
		}
	}
	return p[:(1+further)*w.pageBytes], nil
}

func (w *pageWalk) freelist(id pageID) error {
	p, err := w.page(id)
	if err != nil {
		return err
	}
	count, ids := uint64(p.count()), p[pageHeaderBytes:]
	if count == math.MaxUint16 {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(ids)/8) {
		return errors.New("its list of free pages is malformed")
	}
	for i := range count {
		if err := w.visit(pageID(native.Uint64(ids[8*i:])), 1); err != nil {
			return err
		}
	}
	return nil
}

// A span is the lowest and the highest key beneath a page.
type span struct {
	first, last []byte
	leaf        bool
}

var errMalformedPage = errors.New("a page is malformed")

// tree walks the pages from id down. Their leaves hold buckets, or else entries.
func (w *pageWalk) tree(id pageID, ofBuckets bool) (span, error) {
	p, err := w.page(id)
	if err != nil {
		return span{}, err
	}
	return w.elements(p, ofBuckets)
}

func (w *pageWalk) elements(p page, ofBuckets bool) (all span, err error) {
	// Keys and values follow the elements, in the same order and without gaps.
	next := pageHeaderBytes + p.count()*elementBytes
	if next > len(p) || p.kind() != leafPage && (p.kind() != branchPage || p.count() == 0) {
		return all, errMalformedPage
	}
	all.leaf = p.kind() == leafPage
	skip := false
	for i := range p.count() {
		at := pageHeaderBytes + i*elementBytes
		e := p.element(at)
		end := next + e.keyBytes + e.valueBytes
		if at+e.offset != next || end > len(p) {
			return all, errMalformedPage
		}
		key, value := p[next:next+e.keyBytes], p[next+e.keyBytes:end]
		below := span{first: key, last: key}
		switch {
		case skip:
			err, w.skipped = w.visit(e.child, 1), true
		case p.kind() == branchPage:
			// All leaves lie at one depth, so the first child tells what the others are.
			if below, err = w.tree(e.child, ofBuckets); i == 0 {
				skip = below.leaf && !ofBuckets && w.left <= 0
				w.expect(p, skip, below.leaf)
			}
		case ofBuckets && e.flags == 1:
			err = w.bucket(value)
		case ofBuckets || e.flags != 0:
			err = errMalformedPage
		}
		if err != nil {
			return all, err
		}
		// A branch's key must be its child's first exactly, or the next write to
		// that child would list it a second time.
		if !bytes.Equal(key, below.first) || bytes.Compare(key, all.last) <= 0 {
			return all, errors.New("its keys are out of order")
		}
		if i == 0 {
			all.first = key
		}
		all.last, next = below.last, end
	}
	return all, nil
}

// expect has the kernel read a branch's children together, unless they are skipped.
func (w *pageWalk) expect(branch page, skip, leaves bool) {
	if skip {
		return
	}
	if leaves {
		w.left -= branch.count()
	}
	for i := range branch.count() {
		if child := branch.element(pageHeaderBytes + i*elementBytes).child; child < pageID(len(w.visited)) {
			_ = unix.Madvise(w.file[int(child)*w.pageBytes:][:w.pageBytes], unix.MADV_WILLNEED) // It is only a hint.
		}
	}
}

type element struct {
	flags, offset, keyBytes, valueBytes int
	child                               pageID
}

func (p page) element(at int) element {
	field := func(i int) int { return int(native.Uint32(p[at+4*i:])) }
	if p.kind() == branchPage {
		return element{offset: field(0), keyBytes: field(1), child: pageID(native.Uint64(p[at+8:]))}
	}
	return element{flags: field(0), offset: field(1), keyBytes: field(2), valueBytes: field(3)}
}

// bucket walks a bucket, which has a tree or, if it is small, one inline leaf.
func (w *pageWalk) bucket(value []byte) (err error) {
	if len(value) < bucketHeaderBytes {
		return errMalformedPage
	}
	var all span
	root, inline := pageID(native.Uint64(value)), page(value[bucketHeaderBytes:])
	switch {
	case root != 0 && len(inline) == 0:
		w.left = w.leaves
		all, err = w.tree(root, false)
	case root == 0 && len(inline) >= pageHeaderBytes && inline.kind() == leafPage:
		all, err = w.elements(inline, false)
	default:
		return errMalformedPage
	}
	// An empty bucket is a bare inline header. Any other without keys has lost its count.
	if err == nil && all.first == nil && len(inline) != pageHeaderBytes {
		return errMalformedPage
	}
	return err
}
