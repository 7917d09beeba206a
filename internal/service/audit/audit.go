// Package audit tells an operator who does what: it counts requests by the name of
// their token, and logs those that log.requests asks for, and those that are slow.
//
// A line names the caller, its address, the action and what that is aimed at. It is
// never given a token or a value.
package audit

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// A Level is how much is logged. Each includes those before it.
type Level int32

// The levels.
const (
	None Level = iota
	// Notable is for refused callers, and for the calls that can do most harm.
	Notable
	Writes
	All
)

// Levels are the values of log.requests, in the order of their Level.
var Levels = []string{"none", "notable", "writes", "all"}

// A Trail is one node's audit trail. It is safe for concurrent use.
type Trail struct {
	log   *slog.Logger
	level atomic.Int32
	// slowAfter is a time.Duration, and zero if no call counts as slow.
	slowAfter atomic.Int64
	requests  requests
	// Each kind of line has its own allowance, so a flood of one hides none of another.
	refused, notable, routine, slow allowance
}

// An allowance bounds the rate of one kind of line.
type allowance struct {
	limiter *rate.Limiter
	// omitted counts the lines that were left out since the last one.
	omitted atomic.Int64
}

// New returns a trail at the level Notable.
func New(log *slog.Logger) *Trail {
	t := &Trail{log: log}
	t.refused.limiter, t.notable.limiter, t.routine.limiter = rate.NewLimiter(5, 20), rate.NewLimiter(20, 100), rate.NewLimiter(1000, 1000)
	t.slow.limiter = rate.NewLimiter(5, 20)
	t.SetLevel(Notable)
	return t
}

// SetLevel applies to the calls that end from now on.
func (t *Trail) SetLevel(l Level) { t.level.Store(int32(l)) }

// Logs reports whether calls of a level are logged.
func (t *Trail) Logs(l Level) bool { return l <= Level(t.level.Load()) }

// A Call is what a caller has asked for, and what came of it.
type Call struct {
	Action string
	// Subject is the key, lock, prefix or node, if there is one.
	Subject string
	// Outcome is "ok", or the code of a problem.
	Outcome string
}

// Refused logs a call that its caller may not make.
func (t *Trail) Refused(caller auth.Caller, c Call) {
	if t.Logs(Notable) {
		t.refused.write(t.log.Warn, "a caller was refused", caller, c)
	}
}

// Record logs a call that was allowed, if its level is wanted.
func (t *Trail) Record(l Level, caller auth.Caller, c Call) {
	switch {
	case !t.Logs(l):
	case l == Notable:
		t.notable.write(t.log.Info, "request", caller, c)
	default:
		t.routine.write(t.log.Info, "request", caller, c)
	}
}

// Changed logs a change to tokens, roles or quotas, at every level and rate.
func (t *Trail) Changed(caller auth.Caller, c Call, detail ...any) {
	t.log.Info("request", append(c.fields(caller), detail...)...)
}

// SetSlow says how long a call must take to be slow. With zero none is.
func (t *Trail) SetSlow(after time.Duration) { t.slowAfter.Store(int64(after)) }

// IsSlow reports whether a call that took so long is one for Slow.
func (t *Trail) IsSlow(took time.Duration) bool {
	after := time.Duration(t.slowAfter.Load())
	return after > 0 && took >= after
}

// Slow logs a call with the time that it took, at every level.
func (t *Trail) Slow(caller auth.Caller, c Call, took time.Duration) {
	t.slow.write(t.log.Warn, "a request was slow", caller, c, "took", took.Round(time.Millisecond).String())
}

func (c Call) fields(caller auth.Caller) []any {
	return []any{"by", caller.Name, "from", caller.Addr, "action", c.Action, "subject", c.Subject, "outcome", c.Outcome}
}

func (a *allowance) write(log func(string, ...any), message string, caller auth.Caller, c Call, detail ...any) {
	if !a.limiter.Allow() {
		a.omitted.Add(1)
		return
	}
	fields := append(c.fields(caller), detail...)
	if omitted := a.omitted.Swap(0); omitted > 0 {
		fields = append(fields, "omitted_before", omitted)
	}
	log(message, fields...)
}
