package service

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	maxIdempotencyKeyBytes = 256
	// maxNamedGrants is how many of a token's prefixes a refusal names.
	maxNamedGrants = 8
)

// CheckName holds a key or a prefix to its length. The
// service checks every name itself. A front end asks earlier only if it wants to
// say where in a request the name stands, and likewise with the other Check functions.
func CheckName(what, name string) *Problem { return checkLength(what, name, command.MaxKeyBytes) }

// CheckSought is CheckName for a key that is only read. One that is too long is absent.
func CheckSought(name string) *Problem { return CheckName("key", name[:min(len(name), 1)]) }

func checkLength(what, name string, maxBytes int) *Problem {
	switch {
	case name == "":
		return BadRequest.Because("the %s is empty; give 1 to %d bytes", what, maxBytes)
	case len(name) > maxBytes:
		return BadRequest.Because("the %s has %d bytes; shorten it to %d at most", what, len(name), maxBytes)
	}
	return nil
}

// CheckValue holds a value to its limit.
func CheckValue(value []byte) *Problem {
	if len(value) > command.MaxValueBytes {
		return TooLarge.Because("the value has %d bytes; the limit is %d", len(value), command.MaxValueBytes)
	}
	return nil
}

// CheckLength holds a transaction's conditions, or one of its branches, to their limit.
func CheckLength(entries int) *Problem {
	if entries > command.MaxTxnItems {
		return TooLarge.Because("the list has more than %d entries; split the transaction up", command.MaxTxnItems)
	}
	return nil
}

// A check is one walk through a request, which both validates and authorizes it.
// So no name can be valid without having been held against the grant.
type check struct {
	caller auth.Caller
	// invalid and beyond are the first problems of their kinds.
	invalid, beyond *Problem
	findings
}

// findings are what a check has learned of its request.
type findings struct {
	// fetches is set if the request is a write that may get values.
	fetches bool
	// subject is the first name in the request, and written the first that it may change.
	subject, written string
	// swept is where the first range that it may delete begins.
	swept string
	// leases are those that a limited caller may change, which the write's grants decide.
	leases []kv.LeaseID
}

// problem returns why the request is refused, if it is.
func (k *check) problem() *Problem {
	if p := ended(k.caller); p != nil { // It has ended while the request's body arrived.
		return p
	}
	if k.invalid == nil && k.written != "" && k.caller.ReadOnly() {
		return Forbidden.Because("this token is read-only; use one that may write")
	}
	return cmp.Or(k.invalid, k.beyond)
}

func (k *check) refuse(p *Problem) { k.invalid = cmp.Or(k.invalid, p) }

func (k *check) name(what, name string) {
	k.refuse(CheckName(what, name))
	k.reach(name, k.caller.May(auth.Read, name))
}

// sought is name for a key that is only read.
func (k *check) sought(key string) {
	k.refuse(CheckSought(key))
	k.reach(key, k.caller.May(auth.Read, key))
}

// prefix is name for the beginning of names, which may be empty.
func (k *check) prefix(prefix string) {
	if prefix != "" {
		k.refuse(CheckName("prefix", prefix))
	}
	k.reachPrefix(prefix)
}

func (k *check) reachPrefix(prefix string) {
	k.reach(prefix, k.caller.MaySpan(auth.Read, kv.Data.Key(prefix).AsPrefix()))
}

func (k *check) reach(name string, may bool) {
	k.subject = cmp.Or(k.subject, name)
	if k.beyond == nil && !may {
		k.beyond = Forbidden.Because("%.64q reaches beyond this token's prefix %s; stay within it, or use another token", name, prefixes(k.caller))
	}
}

// changes notes that the request may change a name that has been checked.
func (k *check) changes(name string) {
	k.written = cmp.Or(k.written, name)
	if k.beyond == nil && !k.caller.May(auth.Write, name) {
		k.beyond = Forbidden.Because("this token may only read %.64q; use one that may write there", name)
	}
}

// lock checks the name of a lock that the request changes.
func (k *check) lock(name string) {
	k.lockName("lock's name", name)
	k.changes(name)
}

// lockName is name for a lock. Unlike a key, its name must be text.
func (k *check) lockName(what, name string) {
	k.refuse(checkLength(what, name, command.MaxLockBytes))
	k.reach(name, k.caller.May(auth.Read, name))
	if !utf8.ValidString(name) {
		k.refuse(BadRequest.Because("the %s %.64q is not UTF-8; encode binary names, as hex for example", what, name))
	}
}

// span checks a range of keys that the request reads, or may also change.
func (k *check) span(span kv.Span, access auth.Access) {
	if !span.OfData() || access == auth.Write && isLong(span) {
		k.refuse(badSpan())
		return
	}
	start := span.From.Name()
	k.subject = cmp.Or(k.subject, start)
	if access == auth.Write {
		k.written, k.swept = cmp.Or(k.written, start, "\x00"), cmp.Or(k.swept, start, "\x00")
	}
	switch {
	case k.beyond != nil, k.caller.MaySpan(access, span):
	case k.caller.MaySpan(auth.Read, span):
		k.beyond = Forbidden.Because("this token may only read the keys from %.64q on; use one that may write there", start)
	default:
		k.beyond = Forbidden.Because("the keys from %.64q on reach beyond this token's prefix %s; stay within it, or use another token", start, prefixes(k.caller))
	}
}

// isLong allows for the span of a single key, which ends one byte beyond it.
func isLong(span kv.Span) bool {
	return max(len(span.From), len(span.To)) > len(kv.Data.Key(""))+command.MaxKeyBytes+1
}

func badSpan() *Problem {
	return BadRequest.Because("a range must lie between two keys of %d bytes at most", command.MaxKeyBytes)
}

// unlimited checks a request that concerns keys which it does not name.
func (k *check) unlimited(what string) {
	if k.beyond == nil && !k.caller.Unlimited() {
		k.beyond = Forbidden.Because("%s may concern any key; use a token that has no prefix", what)
	}
}

// lease checks a lease that the request changes. Whoever may end it takes its keys along,
// and whoever may renew it or add to it decides on their fate too.
func (k *check) lease(id kv.LeaseID) {
	if id == 0 {
		k.refuse(BadRequest.Because("no lease has the id 0; give another"))
	}
	switch {
	case k.caller.ReadOnly():
		k.beyond = cmp.Or(k.beyond, Forbidden.Because("this token is read-only; use one that may write"))
	case !k.caller.Unlimited() && !slices.Contains(k.leases, id):
		k.leases = append(k.leases, id)
	}
}

func prefixes(caller auth.Caller) string {
	var quoted []string
	for _, g := range caller.Grants()[:min(len(caller.Grants()), maxNamedGrants)] {
		quoted = append(quoted, strconv.Quote(g.Prefix))
	}
	return cmp.Or(strings.Join(quoted, " or "), "or range")
}

func (k *check) duration(what string, d, least, most time.Duration) {
	if d < least || d > most {
		k.refuse(BadRequest.Because("a %s of %v is not valid; give one from %v to %v", what, d, least, most))
	}
}

func (k *check) operation(op *Operation) *Problem {
	if op.Command == nil {
		k.read(&op.Read)
		return k.problem()
	}
	k.command(op)
	if op.Fence != (command.Fence{}) {
		k.lockName("lock", op.Fence.Lock)
	}
	if key := op.IdempotencyKey; len(key) > maxIdempotencyKeyBytes || strings.ContainsFunc(key, unicode.IsControl) {
		return cmp.Or(k.problem(), BadRequest.Because("an Idempotency-Key is 1 to %d bytes of printable text; a random UUID serves well", maxIdempotencyKeyBytes))
	}
	return k.problem()
}

func (k *check) read(r *Read) {
	if r.At != nil && (r.space() != kv.Data || r.Lease != 0 || *r.At > kv.MaxRevision) {
		k.refuse(BadRequest.Because("only keys can be read at a revision, and only at one up to %d", kv.MaxRevision))
	}
	switch {
	case r.Page != nil:
		k.page(r)
	case r.History != nil && r.History.Prefix:
		k.reachPrefix(r.Name)
	case r.Lease != 0: // Its keys are held against the grant as they are read.
	case r.Locks:
		k.lockName("lock's name", r.Name)
	default:
		k.sought(r.Name)
	}
}

func (k *check) page(r *Read) {
	if !r.Page.Leases { // A list of those leaves out the ones with keys beyond the grant.
		k.reachPrefix(r.Name)
	}
	if r.Page.After != "" {
		k.refuse(CheckName("after", r.Page.After))
	}
	if r.Page.Separator != "" {
		k.refuse(CheckName("separator", r.Page.Separator))
	}
}

func (k *check) watch(w Watch) *Problem {
	switch {
	case isLong(w.Span): // A watcher keeps its span.
		k.refuse(badSpan())
	case w.Span != kv.Span{}:
		k.span(w.Span, auth.Read)
	case w.Prefix:
		k.prefix(w.Key)
	default:
		k.name("key", w.Key)
	}
	if w.Consistency == node.Stale {
		k.refuse(BadRequest.Because("a watch cannot be stale, since its silence must mean that nothing changed; use lease or quorum"))
	}
	return k.problem()
}

func (k *check) command(op *Operation) {
	switch c := op.Command.(type) {
	case *command.Single:
		if c.Ranged() || c.Kind == command.Nest {
			k.refuse(BadRequest.Because("only a transaction can hold a range or another transaction"))
			return
		}
		k.op(&c.Op, op.Fence)
	case *command.Txn:
		k.txn(c, op.Fence)
	case *command.DeletePrefix:
		if c.Prefix == "" {
			k.refuse(BadRequest.Because("an empty prefix would delete every key; give prefix=P"))
		}
		k.prefix(c.Prefix)
		k.changes(c.Prefix)
		k.span(kv.Data.Key(c.Prefix).AsPrefix(), auth.Write)
	case *command.Acquire:
		k.lock(c.Name)
		if len(c.Owner) > command.MaxOwnerBytes || !utf8.ValidString(c.Owner) {
			k.refuse(BadRequest.Because("owner=%.64q is not valid; give at most %d bytes of UTF-8", c.Owner, command.MaxOwnerBytes))
		}
		k.duration("TTL", c.TTL, command.MinTTL, command.MaxTTL)
		k.duration("wait", c.Wait, 0, command.MaxWait)
		if c.Limit != 0 && (c.Shared || c.Limit < 2 || c.Limit > command.MaxHolders) {
			k.refuse(BadRequest.Because("a semaphore has a limit of up to %d holders, and is not shared besides; give a mode or a limit", command.MaxHolders))
		}
	case *command.Renew:
		k.lock(c.Name)
	case *command.Release:
		k.lock(c.Name)
	case *command.GrantLease:
		k.lease(c.ID)
		k.duration("TTL", c.TTL, command.MinTTL, command.MaxLeaseTTL)
	case *command.RenewLease:
		k.lease(c.ID)
	case *command.RevokeLease:
		k.lease(c.ID)
	case *command.Compact, *command.Advance, *command.Erase:
		k.unlimited("compacting")
	case *command.Amend:
		k.amend(c)
	default: // So a new kind of command is refused until its names are checked here.
		k.refuse(BadRequest.Because("a client cannot send a %T", c))
	}
}
