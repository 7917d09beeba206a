package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

const defaultLockTTL = 15 * time.Second

func (r *Request) parseWrite(op *service.Operation, q *query, c conditions) {
	if len(r.Body) > r.Kind.MaxBodyBytes() {
		q.fail(BodyTooLarge(r.Kind.MaxBodyBytes()))
		return
	}
	if len(r.Body) > 0 && r.Kind != Put && r.Kind != Txn {
		q.fail(service.BadRequest.Because("this request takes no body; put its parameters in the URL, and use PUT to store a value"))
	}
	op.IdempotencyKey, op.FirstSent = r.IdempotencyKey, r.FirstSent
	if kinds[r.Kind].params.has(pLock) && (q.has(pLock) || q.has(pToken)) {
		q.require(pLock, "NAME")
		op.Fence = command.Fence{Lock: q.values[pLock], Token: q.token()}
	}
	switch r.Kind {
	case Acquire:
		op.Command = &command.Acquire{
			Name: r.Name, Owner: q.values[pOwner], Wait: q.duration(pWait, 0, 0, command.MaxWait),
			TTL: q.duration(pTTL, defaultLockTTL, command.MinTTL, command.MaxTTL), Sharing: q.sharing(),
		}
	case Renew:
		op.Command = &command.Renew{Name: r.Name, Token: q.token()}
	case Release:
		op.Command = &command.Release{Name: r.Name, Token: q.token()}
	case DeletePrefix:
		op.Command = &command.DeletePrefix{Prefix: q.values[pPrefix]}
	case Txn:
		txn, p := parseTxn(r.Body, q.has(pLock))
		op.Command = txn
		q.fail(p)
	default:
		op.Command = r.parseSingle(q, c)
	}
}

func readFirstSent(h http.Header) (f service.FirstSent, _ *service.Problem) {
	since, badSince := singleHeader(h, "Idempotency-Since")
	age, badAge := singleHeader(h, "Idempotency-Age")
	if p := cmp.Or(badSince, badAge); p != nil {
		return f, p
	}
	var ok bool
	if f.After, ok = parseRevision(cmp.Or(since, "0")); !ok {
		return f, service.BadRequest.Because("Idempotency-Since: %.64q is not valid; give a revision from before the first attempt", since)
	}
	if age == "" {
		return f, nil
	}
	var err error
	if f.Ago, err = duration.Parse(age); err != nil || f.Ago <= 0 {
		return f, service.BadRequest.Because("Idempotency-Age: %.64q is not valid; give the time since the first attempt with its unit, such as 1500ms", age)
	}
	return f, nil
}

// BodyTooLarge refuses a body beyond its limit.
func BodyTooLarge(maxBytes int) *service.Problem {
	return service.TooLarge.Because("the body is over this request's limit of %g MiB (%d bytes); split it up", float64(maxBytes)/(1<<20), maxBytes)
}

func (q *query) sharing() command.Sharing {
	mode, limit := q.values[pMode], q.limit(1, command.MaxHolders)
	switch {
	case q.has(pMode) && mode != "shared" && mode != "exclusive":
		q.malformed(pMode, "shared or exclusive")
	case q.has(pMode) && q.has(pLimit):
		q.fail(service.BadRequest.Because("mode and limit do not go together; give mode=shared for readers, or limit=N for a semaphore"))
	case limit > 1:
		return command.Sharing{Limit: limit}
	}
	return command.Sharing{Shared: mode == "shared"}
}

func (q *query) token() kv.Revision {
	q.require(pToken, "N, from the answer to the acquire")
	return q.revision(pToken)
}

func (r *Request) parseSingle(q *query, c conditions) *command.Single {
	if q.has(pIfRevision) {
		c.requireRevision(q.revision(pIfRevision))
	}
	single := &command.Single{Op: command.Op{Key: r.Name}, Match: c.match, NoneMatch: c.noneMatch}
	switch r.Kind {
	case Put:
		single.Kind, single.Value = command.Put, r.Body
		switch q.values[pTTL] {
		case "lock":
			single.Bind = true
			q.require(pLock, "NAME&token=N, for ttl=lock to refer to")
		case "keep":
			single.SameOwner = true
		default:
			single.TTL = q.duration(pTTL, 0, command.MinTTL, command.MaxTTL)
		}
	case Delete:
		single.Kind = command.Delete
	case Add:
		q.require(pAdd, "N, or use PUT to store a value")
		by, err := strconv.ParseInt(q.values[pAdd], 10, 64)
		if err != nil {
			q.malformed(pAdd, "a whole number that fits 64 bits")
		}
		single.Kind, single.By = command.Add, by
	}
	return single
}
