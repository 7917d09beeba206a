package httpapi

import (
	"net/http"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// MethodNotAllowed is the one code that only HTTP has.
const MethodNotAllowed service.Code = "method_not_allowed"

// Statuses has the status of every code.
var Statuses = map[service.Code]int{
	service.BadRequest:          http.StatusBadRequest,
	service.Unauthorized:        http.StatusUnauthorized,
	service.Forbidden:           http.StatusForbidden,
	service.NotFound:            http.StatusNotFound,
	MethodNotAllowed:            http.StatusMethodNotAllowed,
	service.NotANumber:          http.StatusConflict,
	service.Overflow:            http.StatusConflict,
	service.LockHeld:            http.StatusConflict,
	service.LimitMismatch:       http.StatusConflict,
	service.LockLost:            http.StatusConflict,
	service.AlreadyExists:       http.StatusConflict,
	service.MembershipRefused:   http.StatusConflict,
	service.HistoryGone:         http.StatusGone,
	service.ConditionFailed:     http.StatusPreconditionFailed,
	service.TooLarge:            http.StatusRequestEntityTooLarge,
	service.IdempotencyMismatch: http.StatusUnprocessableEntity,
	service.Overloaded:          http.StatusTooManyRequests,
	service.NotApplied:          http.StatusServiceUnavailable,
	service.OutcomeUnknown:      http.StatusGatewayTimeout,
	service.NoSpace:             http.StatusInsufficientStorage,
}

// Refusal renders a problem as RFC 9457 has it, appending to scratch.
func Refusal(p *service.Problem, scratch []byte) Result {
	status := Statuses[p.Code]
	b := buffer(scratch).text(`{"type":"about:blank","title":`, http.StatusText(status)).count(`,"status":`, status).
		text(`,"code":`, string(p.Code)).text(`,"detail":`, p.Detail)
	switch p.Code {
	case service.ConditionFailed:
		b = b.revision(`,"revision":`, p.Revision)
	case service.LockHeld:
		b = b.raw(`,"holder":`).holder(p.Holder).raw("}")
	}
	if p.Final {
		b = b.raw(`,"final":true`)
	}
	if p.Oldest != nil {
		b = b.revision(`,"oldest_revision":`, *p.Oldest)
	}
	return Result{Status: status, Problem: p, ETag: p.Revision, Body: b.raw("}\n")}
}
