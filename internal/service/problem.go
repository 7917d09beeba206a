package service

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/store"
)

// A Code is a kind of failure that clients can branch on. Every code but
// OutcomeUnknown says that the request changed nothing.
type Code string

// The codes.
const (
	BadRequest          Code = "bad_request"
	Unauthorized        Code = "unauthorized"
	Forbidden           Code = "forbidden"
	NotFound            Code = "not_found"
	NotANumber          Code = "not_a_number"
	Overflow            Code = "overflow"
	LockHeld            Code = "lock_held"
	LimitMismatch       Code = "limit_mismatch"
	LockLost            Code = "lock_lost"
	AlreadyExists       Code = "already_exists"
	MembershipRefused   Code = "membership_refused"
	HistoryGone         Code = "history_gone"
	ConditionFailed     Code = "condition_failed"
	TooLarge            Code = "too_large"
	IdempotencyMismatch Code = "idempotency_mismatch"
	Overloaded          Code = "overloaded"
	NotApplied          Code = "not_applied"
	OutcomeUnknown      Code = "outcome_unknown"
	NoSpace             Code = "no_space"
)

// Because returns a problem whose detail names the cause and the cure.
func (c Code) Because(format string, args ...any) *Problem {
	return &Problem{Code: c, Detail: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}

// A Problem is why a request failed.
type Problem struct {
	Code   Code
	Detail string
	// Revision is the key's, with ConditionFailed. Holder comes with LockHeld.
	Revision kv.Revision
	Holder   command.Holder
	// Oldest, with HistoryGone, is the lowest revision that would have done, if one is known.
	Oldest *kv.Revision
	// Ahead, with HistoryGone, is set if a range names a revision that is still to come.
	Ahead bool
	// Final, with OutcomeUnknown, is set if no repeat can learn the outcome.
	Final bool
	// HungUp is set if the client caused the problem by leaving. Nothing has failed then.
	HungUp bool
}

// ProblemOf explains an error of the node or of its store.
func ProblemOf(err error) *Problem {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, replica.ErrOutdated):
		p := OutcomeUnknown.Because("%v; read the data to learn whether it was applied", err)
		p.Final = true
		return p
	case errors.Is(err, replica.ErrOutcomeUnknown): // Before the other codes, which say that nothing changed.
		return OutcomeUnknown.Because("%v; repeat the request, with the same Idempotency-Key if it had one", err)
	case errors.Is(err, errHungUp):
		p := NotApplied.Because("%v", err)
		p.HungUp = true
		return p
	case errors.Is(err, auth.ErrRevoked):
		return Unauthorized.Because("%v; use a current one", err)
	case errors.Is(err, ErrNoToken), errors.Is(err, ErrUnknownToken):
		return Unauthorized.Because("%v; send one of auth.tokens, or one from `latchkey token create`, as Authorization: Bearer TOKEN or as the Basic password", err)
	case errors.Is(err, ErrUnknownName):
		return Unauthorized.Because("%v; add an entry of auth.tokens or a user with that name, or send a token", err)
	case errors.Is(err, auth.ErrNarrowed):
		return NotApplied.Because("%v; send the request again", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return NoSpace.Because("%v; free space on this node's disk", err)
	case errors.Is(err, replica.ErrChangeRefused):
		return MembershipRefused.Because("%v", err)
	case errors.Is(err, store.ErrHistoryGone):
		return HistoryGone.Because("%v; start again from the present revision, and raise storage.history_age if this recurs", err)
	case errors.Is(err, errPreviousTooLarge):
		return TooLarge.Because("%v; watch past that revision without previous=true", err)
	default:
		return NotApplied.Because("%v; try another node", err)
	}
}
