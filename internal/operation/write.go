package operation

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/command"
)

const defaultLockTTL = 15 * time.Second

func (op *Operation) parseWrite(r *Request, q *query) {
	if len(r.Body) > r.Kind.MaxBodyBytes() {
		q.fail(BodyTooLarge(r.Kind.MaxBodyBytes()))
		return
	}
	if len(r.Body) > 0 && op.Kind != Put && op.Kind != Txn {
		q.fail(BadRequest.Because("this request takes no body; put its parameters in the URL, and use PUT to store a value"))
	}
	if op.Kind == Acquire || op.Kind == Renew || op.Kind == Release {
		op.parseLock(q)
		return
	}
	if q.has(pLock) || q.has(pToken) {
		q.require(pLock, "NAME")
		q.require(pToken, "N, from the answer to the acquire")
		op.Write.Fence = command.Fence{Lock: q.name(pLock), Token: q.revision(pToken)}
	}
	switch op.Kind {
	case DeletePrefix:
		if op.Name = q.name(pPrefix); op.Name == "" {
			q.fail(BadRequest.Because("an empty prefix would delete every key; give prefix=P"))
		}
		op.Write.Command = &command.DeletePrefix{Prefix: op.Name}
	case Txn:
		txn, p := parseTxn(r.Body, q.has(pLock))
		op.Write.Command = txn
		q.fail(p)
	default:
		op.parseSingle(r.Body, q)
	}
}

// BodyTooLarge refuses a body beyond its limit.
func BodyTooLarge(maxBytes int) *Problem {
	return TooLarge.Because("the body is over this request's limit of %d MiB (%d bytes); split it up", maxBytes>>20, maxBytes)
}

func (op *Operation) parseSingle(body []byte, q *query) {
	q.fail(checkName("key", op.Name))
	if q.has(pIfRevision) {
		op.requireRevision(q.revision(pIfRevision))
	}
	single := &command.Single{Op: command.Op{Key: op.Name}, Match: op.match, NoneMatch: op.noneMatch}
	op.Write.Command = single
	switch op.Kind {
	case Put:
		single.Kind, single.Value = command.Put, body
		if single.Bind = q.values[pTTL] == "lock"; single.Bind {
			q.require(pLock, "NAME&token=N, for ttl=lock to refer to")
		} else {
			single.TTL = q.duration(pTTL, 0, command.MinTTL, command.MaxTTL)
		}
	case Delete:
		single.Kind = command.Delete
	case Add:
		q.require(pAdd, "N, or use PUT to store a value")
		by, err := strconv.ParseInt(q.values[pAdd], 10, 64)
		if single.Kind, single.By = command.Add, by; err != nil {
			q.malformed(pAdd, "a whole number that fits 64 bits")
		}
	}
}

func (op *Operation) parseLock(q *query) {
	q.fail(checkName("lock's name", op.Name))
	if op.Kind == Acquire {
		owner := q.values[pOwner]
		if len(owner) > command.MaxOwnerBytes || !utf8.ValidString(owner) {
			q.malformed(pOwner, "at most "+strconv.Itoa(command.MaxOwnerBytes)+" bytes of UTF-8")
		}
		op.Wait = q.duration(pWait, 0, 0, command.MaxWait)
		ttl := q.duration(pTTL, defaultLockTTL, command.MinTTL, command.MaxTTL)
		op.Write.Command = &command.Acquire{Name: op.Name, Owner: owner, TTL: ttl, Wait: op.Wait}
		return
	}
	q.require(pToken, "N, from the answer to the acquire")
	if token := q.revision(pToken); op.Kind == Renew {
		op.Write.Command = &command.Renew{Name: op.Name, Token: token}
	} else {
		op.Write.Command = &command.Release{Name: op.Name, Token: token}
	}
}
