package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// damage remembers the first reason why a disk must not be used any more.
type damage struct {
	disk  string
	first atomic.Pointer[error]
	// verified is set once all of the disk has been found sound.
	verified atomic.Bool
}

func (d *damage) report(format string, args ...any) {
	d.note(datadir.Damaged(d.disk, fmt.Sprintf(format, args...)))
}

// note remembers err if it tells of damage or of a commit in doubt. Any other
// failure may pass.
func (d *damage) note(err error) {
	switch {
	case errors.Is(err, datadir.ErrDamaged):
		d.first.CompareAndSwap(nil, &err)
	case errors.Is(err, ErrInDoubt):
		advice := fmt.Errorf("%s must be opened again, because %w; nothing is lost, so check the disk and start the node again", d.disk, err)
		d.first.CompareAndSwap(nil, &advice)
	}
}

func (d *damage) err() error {
	if err := d.first.Load(); err != nil {
		return *err
	}
	return nil
}

// guard runs code that touches the mapped file, and reports whether it ran to
// its end. On a page that has gone bad since it was checked, bbolt panics, or
// follows a pointer out of the file.
func (d *damage) guard(touch func()) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			d.report("a page is unreadable (%v)", cause)
		}
	}()
	touch()
	return true
}
