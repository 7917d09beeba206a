package kv

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/duration"
)

// A Moment is a point in the history as people give it: a revision, or else a time,
// which names the last update made by then. It serves as a command's flag.
type Moment struct {
	Revision Revision
	Time     time.Time
}

// ErrBadMoment says what a Moment may be.
var ErrBadMoment = fmt.Errorf("give a revision from 0 to %d, a time such as 2030-01-31T09:00:00Z, or a duration such as 10m for that long ago", MaxRevision)

// Timed reports whether m is a time.
func (m Moment) Timed() bool { return !m.Time.IsZero() }

// Set parses a revision in decimal, a time in RFC 3339, or a duration for that long ago.
func (m *Moment) Set(text string) error {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && Revision(n) <= MaxRevision {
		*m = Moment{Revision: Revision(n)}
	} else if t, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil && !t.IsZero() {
		*m = Moment{Time: t}
	} else if ago, err := duration.Parse(text); err == nil && ago >= 0 && strings.ContainsAny(text, "smhd") {
		*m = Moment{Time: time.Now().Add(-ago)}
	} else {
		return ErrBadMoment
	}
	return nil
}

// String returns text that Set takes.
func (m Moment) String() string {
	if m.Timed() {
		return m.Time.UTC().Format(time.RFC3339Nano)
	}
	return strconv.FormatUint(uint64(m.Revision), 10)
}

// Type names the value in a command's help.
func (Moment) Type() string { return "revision|time" }
