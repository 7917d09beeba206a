package operation

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

// A Code is a kind of failure that clients can branch on.
type Code uint8

// The codes.
const (
	// OK is no failure.
	OK Code = iota
	BadRequest
	Unauthorized
	Forbidden
	NotFound
	MethodNotAllowed
	NotANumber
	Overflow
	LockHeld
	LockLost
	MembershipRefused
	HistoryGone
	ConditionFailed
	TooLarge
	IdempotencyMismatch
	Overloaded
	NotApplied
	OutcomeUnknown
	NoSpace
	// Codes is how many there are.
	Codes
)

var codes = [Codes]struct {
	name   string
	status int
}{
	OK:                  {"ok", http.StatusOK},
	BadRequest:          {"bad_request", http.StatusBadRequest},
	Unauthorized:        {"unauthorized", http.StatusUnauthorized},
	Forbidden:           {"forbidden", http.StatusForbidden},
	NotFound:            {"not_found", http.StatusNotFound},
	MethodNotAllowed:    {"method_not_allowed", http.StatusMethodNotAllowed},
	NotANumber:          {"not_a_number", http.StatusConflict},
	Overflow:            {"overflow", http.StatusConflict},
	LockHeld:            {"lock_held", http.StatusConflict},
	LockLost:            {"lock_lost", http.StatusConflict},
	MembershipRefused:   {"membership_refused", http.StatusConflict},
	HistoryGone:         {"history_gone", http.StatusGone},
	ConditionFailed:     {"condition_failed", http.StatusPreconditionFailed},
	TooLarge:            {"too_large", http.StatusRequestEntityTooLarge},
	IdempotencyMismatch: {"idempotency_mismatch", http.StatusUnprocessableEntity},
	Overloaded:          {"overloaded", http.StatusTooManyRequests},
	NotApplied:          {"not_applied", http.StatusServiceUnavailable},
	OutcomeUnknown:      {"outcome_unknown", http.StatusGatewayTimeout},
	NoSpace:             {"no_space", http.StatusInsufficientStorage},
}

func (c Code) String() string { return codes[c].name }

// Because returns a problem whose detail names the cause and the cure.
func (c Code) Because(format string, args ...any) *Problem {
	return &Problem{Code: c, Detail: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}

// A Problem is why a request failed (RFC 9457).
type Problem struct {
	Code   Code
	Detail string

	// revision is the key's, with ConditionFailed. holder comes with LockHeld.
	revision kv.Revision
	holder   command.Holder
}

// ProblemOf explains an error of the node or of its store.
func ProblemOf(err error) *Problem {
	switch {
	case errors.Is(err, replica.ErrOutcomeUnknown): // First, since every other code says that nothing changed.
		return OutcomeUnknown.Because("%v; repeat the request, with the same Idempotency-Key if it had one", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return NoSpace.Because("%v; free space on this node's disk", err)
	case errors.Is(err, replica.ErrChangeRefused):
		return MembershipRefused.Because("%v", err)
	case errors.Is(err, store.ErrHistoryGone):
		return HistoryGone.Because("%v; start again from the present revision, and raise storage.history if this recurs", err)
	default:
		return NotApplied.Because("%v; try another node", err)
	}
}

// Result renders p, appending to scratch.
func (p *Problem) Result(scratch []byte) Result {
	status := codes[p.Code].status
	b := buffer(scratch).text(`{"type":"about:blank","title":`, http.StatusText(status)).count(`,"status":`, status).
		text(`,"code":`, p.Code.String()).text(`,"detail":`, p.Detail)
	switch p.Code {
	case ConditionFailed:
		b = b.revision(`,"revision":`, p.revision)
	case LockHeld:
		b = b.holder(p.holder).raw("}")
	}
	return Result{Status: status, Code: p.Code, ETag: p.revision, Body: b.raw("}\n")}
}

// A Result is the answer to one request.
type Result struct {
	Status int
	// Code is OK unless Body is a problem.
	Code Code
	// Revision is the store's after a read, and else the write's own. It is
	// meaningful if Decided is set: a new store is at revision zero.
	Revision kv.Revision
	Decided  bool
	// ETag is the key's revision, or zero.
	ETag kv.Revision
	// Body is JSON, unless Raw is set. Then it is a value that the store shares.
	Body []byte
	Raw  bool
}

func (r Result) at(revision kv.Revision) Result {
	r.Revision, r.Decided = revision, true
	return r
}
