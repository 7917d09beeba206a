package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// The errors that callers branch on, with errors.Is.
var (
	// ErrNotApplied means that no node served the call in time. A write has not
	// been applied, and never will be.
	ErrNotApplied = errors.New("latchkey: not applied")
	// ErrOutcomeUnknown means that a write may have been applied, or may still be.
	ErrOutcomeUnknown = errors.New("latchkey: outcome unknown")
	// ErrOverloaded comes with one of those two if the last node tried was at a limit.
	ErrOverloaded = errors.New("latchkey: overloaded")

	// ErrNotFound means that the key is absent, the lock free, or the member, token or quota unknown.
	ErrNotFound = errors.New("latchkey: not found")
	// ErrConditionFailed means that the key was not at the revision named.
	ErrConditionFailed = errors.New("latchkey: condition failed")
	// ErrNotANumber refuses to add to a value that is not a decimal int64.
	ErrNotANumber = errors.New("latchkey: not a number")
	// ErrOverflow refuses a sum that does not fit an int64.
	ErrOverflow = errors.New("latchkey: overflow")
	// ErrLockHeld means that another holder kept the lock for the whole wait.
	ErrLockHeld = errors.New("latchkey: lock held")
	// ErrLimitMismatch means that the lock's holders took it with another Limit.
	ErrLimitMismatch = errors.New("latchkey: limit mismatch")
	// ErrLockLost means that a token does not hold its lock, or soon may not.
	ErrLockLost = errors.New("latchkey: lock lost")
	// ErrHistoryGone means that the nodes no longer keep the revision asked for.
	ErrHistoryGone = errors.New("latchkey: history gone")
	// ErrMembershipRefused means that a change of the roster would be unsafe.
	ErrMembershipRefused = errors.New("latchkey: membership change refused")
	// ErrAlreadyExists means that a token has the name already.
	ErrAlreadyExists = errors.New("latchkey: already exists")
	// ErrBadRequest means that an argument is invalid.
	ErrBadRequest = errors.New("latchkey: bad request")
	// ErrTooLarge means that a value or a transaction is over its limit.
	ErrTooLarge = errors.New("latchkey: too large")
	// ErrNoSpace means that the write would take the cluster or a prefix over its quota.
	ErrNoSpace = errors.New("latchkey: no space")
	// ErrUnauthorized means that the token is missing or wrong.
	ErrUnauthorized = errors.New("latchkey: unauthorized")
	// ErrForbidden means that the token does not allow the call.
	ErrForbidden = errors.New("latchkey: forbidden")
	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("latchkey: the client is closed")
)

var errorOfCode = map[string]error{
	"not_applied":        ErrNotApplied,
	"outcome_unknown":    ErrOutcomeUnknown,
	"overloaded":         ErrOverloaded,
	"not_found":          ErrNotFound,
	"condition_failed":   ErrConditionFailed,
	"not_a_number":       ErrNotANumber,
	"overflow":           ErrOverflow,
	"lock_held":          ErrLockHeld,
	"limit_mismatch":     ErrLimitMismatch,
	"lock_lost":          ErrLockLost,
	"history_gone":       ErrHistoryGone,
	"membership_refused": ErrMembershipRefused,
	"already_exists":     ErrAlreadyExists,
	"bad_request":        ErrBadRequest,
	"too_large":          ErrTooLarge,
	"no_space":           ErrNoSpace,
	"unauthorized":       ErrUnauthorized,
	"forbidden":          ErrForbidden,
}

// An Error is a node's refusal. It matches the Err variable for its Code.
type Error struct {
	// Status is the HTTP status.
	Status int
	// Code is stable, such as "condition_failed". It is empty if the request did
	// not reach Latchkey's API.
	Code string
	// Detail gives the cause and the cure.
	Detail string
	// Revision is the key's, with ErrConditionFailed.
	Revision Revision
	// Holder has the lock, with ErrLockHeld.
	Holder Holder
	// Oldest is the lowest revision that the node can serve, with ErrHistoryGone.
	Oldest Revision
}

func (e *Error) Error() string { return "latchkey: " + e.Detail }

// Is reports whether target is the Err variable for e's code.
func (e *Error) Is(target error) bool { return errorOfCode[e.Code] == target }

// refusal decodes an answer that is not a success.
func (r *response) refusal() *Error {
	var problem struct {
		Code     string     `json:"code"`
		Detail   string     `json:"detail"`
		Revision Revision   `json:"revision"`
		Holder   holderJSON `json:"holder"`
		Oldest   Revision   `json:"oldest_revision"`
	}
	if json.Unmarshal(r.body, &problem) != nil || problem.Code == "" {
		detail := fmt.Sprintf("the answer %d %s (%.80q) is not Latchkey's; check the endpoint's scheme, port and path",
			r.status, http.StatusText(r.status), r.body)
		return &Error{Status: r.status, Detail: detail}
	}
	if route, unknown := strings.CutPrefix(problem.Detail, "there is no route "); unknown {
		// Its code is not_found, which callers would take for an absent key. A node gives no other sign of it.
		route, _, _ = strings.Cut(route, "; ")
		return &Error{Status: r.status, Detail: "the node has no route " + route + "; check the endpoint's path, which a proxy must remove"}
	}
	return &Error{r.status, problem.Code, problem.Detail, problem.Revision, problem.Holder.holder(), problem.Oldest}
}

// A failure is a call that ended without a verdict from the cluster.
type failure struct {
	// outcome is ErrNotApplied or ErrOutcomeUnknown.
	outcome error
	// causes say why the call ended. None of them matches the other outcome.
	causes []error
	text   string
}

func (f *failure) Error() string   { return "latchkey: " + f.text }
func (f *failure) Unwrap() []error { return append([]error{f.outcome}, f.causes...) }

func invalid(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Code: "bad_request", Detail: fmt.Sprintf(format, args...)}
}
