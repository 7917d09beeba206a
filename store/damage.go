package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/datadir"
)

// damage remembers the first thing found wrong with a disk.
type damage struct {
	disk  string
	first atomic.Pointer[error]
}

func (d *damage) report(format string, args ...any) {
	d.note(datadir.Damaged(d.disk, fmt.Sprintf(format, args...)))
}

// note remembers err if it tells of damage, as opposed to a failure that may pass.
func (d *damage) note(err error) {
	if errors.Is(err, datadir.ErrDamaged) {
		d.first.CompareAndSwap(nil, &err)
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
