// Package operation is the meaning of the HTTP API, without the HTTP. It parses
// a Request into an Operation, checks it against the caller's token, and renders
// its Result. A request of its own and a line of a batch take the same path.
//
// Everything a client sends is parsed strictly: what is not understood is
// refused, so that a typo cannot turn a conditional write into a plain one.
//
// The path of a key's GET and PUT allocates little and uses no reflection, which
// is why the query parser and the JSON encoder are this package's own.
package operation

import (
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// MaxIdempotencyKeyBytes bounds an idempotency key.
const MaxIdempotencyKeyBytes = 256

// A Kind is what an operation does.
type Kind uint8

// The kinds: first the reads, then the writes.
const (
	Get Kind = iota
	List
	GetLock
	ListLocks
	Put
	Delete
	Add
	DeletePrefix
	Txn
	Acquire
	Renew
	Release
	// Kinds is how many there are.
	Kinds
)

var kinds = [Kinds]struct {
	label  string
	params paramSet
}{
	Get:          {"get", setOf(pConsistency)},
	List:         {"list", setOf(pConsistency, pPrefix, pLimit, pAfter, pValues)},
	GetLock:      {"get_lock", setOf(pConsistency)},
	ListLocks:    {"list_locks", setOf(pConsistency, pPrefix, pLimit, pAfter)},
	Put:          {"put", setOf(pIfRevision, pLock, pToken, pTTL)},
	Delete:       {"delete", setOf(pIfRevision, pLock, pToken)},
	Add:          {"add", setOf(pIfRevision, pLock, pToken, pAdd)},
	DeletePrefix: {"delete_prefix", setOf(pLock, pToken, pPrefix)},
	Txn:          {"txn", setOf(pLock, pToken)},
	Acquire:      {"acquire", setOf(pTTL, pWait, pOwner)},
	Renew:        {"renew", setOf(pToken)},
	Release:      {"release", setOf(pToken)},
}

// String returns a label for metrics.
func (k Kind) String() string { return kinds[k].label }

// Writes reports whether k is decided by the cluster, and not read from the store.
func (k Kind) Writes() bool { return k >= Put }

// MaxBodyBytes bounds the body of a request of this kind.
func (k Kind) MaxBodyBytes() int {
	if k == Txn {
		return command.MaxTxnBytes
	}
	return command.MaxValueBytes
}

// A Route is one method on one path. A path that ends in a slash is followed by
// the name of a key or a lock.
type Route struct {
	Method, Path string
	Kind         Kind
}

// Routes lists every operation, the busiest first.
var Routes = []Route{
	{http.MethodGet, "/v1/kv/", Get},
	{http.MethodPut, "/v1/kv/", Put},
	{http.MethodPost, "/v1/kv/", Add},
	{http.MethodDelete, "/v1/kv/", Delete},
	{http.MethodPost, "/v1/txn", Txn},
	{http.MethodPost, "/v1/locks/", Acquire},
	{http.MethodPut, "/v1/locks/", Renew},
	{http.MethodDelete, "/v1/locks/", Release},
	{http.MethodDelete, "/v1/kv", DeletePrefix},
	{http.MethodHead, "/v1/kv/", Get},
	{http.MethodGet, "/v1/kv", List},
	{http.MethodGet, "/v1/locks/", GetLock},
	{http.MethodGet, "/v1/locks", ListLocks},
}

// Named reports whether a name follows r's path.
func (r Route) Named() bool { return r.Path[len(r.Path)-1] == '/' }

// A Request is an operation as its client wrote it.
type Request struct {
	Kind Kind
	// Name is the key or the lock in the path, already decoded.
	Name     string
	RawQuery string
	// The headers are empty if they are absent.
	IfMatch, IfNoneMatch, IdempotencyKey string
	// Body is kept by the operation, and must not be reused.
	Body  []byte
	Grant auth.Grant
}

// An Operation is a request that is well formed and allowed.
type Operation struct {
	Kind Kind
	// Name is the key, the lock or the prefix.
	Name string
	// Write is set if the kind writes, and Consistency if it does not.
	Write       command.Write
	Consistency node.Consistency
	// Wait is how long an acquire will queue.
	Wait time.Duration

	// match and noneMatch are the conditions on a key's revision.
	match, noneMatch *command.Revisions
	page             page
}

// Scope returns what a read must wait for.
func (op *Operation) Scope() replica.Scope {
	if op.Lists() {
		return replica.Everything
	}
	return replica.Named(op.Name)
}

// Lists reports whether op reads a page of keys or locks.
func (op *Operation) Lists() bool { return op.Kind == List || op.Kind == ListLocks }

// Parse sets op, which is zero, to what r asks for.
func (op *Operation) Parse(r *Request) *Problem {
	op.Kind, op.Name = r.Kind, r.Name
	var q query
	q.parse(r.RawQuery, kinds[r.Kind].params)
	if r.IfMatch != "" || r.IfNoneMatch != "" {
		q.fail(op.parseConditions(r))
	}
	if r.Kind.Writes() {
		op.parseWrite(r, &q)
	} else {
		op.parseRead(&q)
	}
	if q.problem != nil {
		return q.problem
	}
	if p := op.authorize(r.Grant); p != nil {
		return p
	}
	if key := r.IdempotencyKey; key != "" && r.Kind.Writes() {
		if len(key) > MaxIdempotencyKeyBytes || strings.ContainsFunc(key, unicode.IsControl) {
			return BadRequest.Because("an Idempotency-Key is 1 to %d bytes of printable text; a random UUID serves well", MaxIdempotencyKeyBytes)
		}
		// A read-only token must leave nothing behind, not even a receipt.
		if !r.Grant.ReadOnly {
			op.Write = op.Write.WithKey(r.Grant.Scope(key))
		}
	}
	return nil
}

// checkName holds a key, a lock's name or a prefix to the rules for keys.
func checkName(what, name string) *Problem {
	switch {
	case name == "":
		return BadRequest.Because("the %s is empty; give 1 to %d bytes of UTF-8", what, command.MaxKeyBytes)
	case len(name) > command.MaxKeyBytes:
		return BadRequest.Because("the %s has %d bytes; shorten it to %d at most", what, len(name), command.MaxKeyBytes)
	case !utf8.ValidString(name):
		return BadRequest.Because("the %s %.64q is not UTF-8; encode binary names, as hex for example", what, name)
	}
	return nil
}

func (op *Operation) authorize(g auth.Grant) *Problem {
	if g.Unlimited() {
		return nil
	}
	writes, names := op.Kind.Writes(), []string{op.Name}
	if txn, ok := op.Write.Command.(*command.Txn); ok {
		writes, names = accessesOf(txn)
	}
	if g.ReadOnly && writes {
		return Forbidden.Because("this token is read-only; use one that may write")
	}
	if lock := op.Write.Fence.Lock; lock != "" {
		names = append(names, lock)
	}
	return checkReach(g, names...)
}

func checkReach(g auth.Grant, names ...string) *Problem {
	for _, name := range names {
		if !g.Covers(name) {
			return Forbidden.Because("%.64q reaches beyond this token's prefix %q; stay within it, or use another token", name, g.Prefix)
		}
	}
	return nil
}
