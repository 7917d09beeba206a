package httpapi

import (
	"net/http"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// A Kind is what a route does.
type Kind uint8

// The kinds: first the reads, then the writes.
const (
	Get Kind = iota
	List
	GetLock
	ListLocks
	History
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
	Get:          {"get", setOf(pConsistency, pRevision)},
	List:         {"list", setOf(pConsistency, pPrefix, pLimit, pAfter, pValues, pRevision, pSeparator, pBinaryKeys)},
	History:      {"history", setOf(pConsistency, pKey, pPrefix, pBefore, pLimit, pValues, pBinaryKeys)},
	GetLock:      {"get_lock", setOf(pConsistency)},
	ListLocks:    {"list_locks", setOf(pConsistency, pPrefix, pLimit, pAfter)},
	Put:          {"put", setOf(pIfRevision, pLock, pToken, pTTL)},
	Delete:       {"delete", setOf(pIfRevision, pLock, pToken)},
	Add:          {"add", setOf(pIfRevision, pLock, pToken, pAdd)},
	DeletePrefix: {"delete_prefix", setOf(pLock, pToken, pPrefix)},
	Txn:          {"txn", setOf(pLock, pToken)},
	Acquire:      {"acquire", setOf(pTTL, pWait, pOwner, pMode, pLimit)},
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

// Routes lists every operation, the busiest first. HEAD comes with each GET.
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
	{http.MethodGet, "/v1/kv", List},
	{http.MethodGet, "/v1/locks/", GetLock},
	{http.MethodGet, "/v1/locks", ListLocks},
	{http.MethodGet, "/v1/history", History},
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
	FirstSent                            service.FirstSent
	// Body is kept by the operation, and must not be reused.
	Body []byte
	// Scratch is where a list or a lock is encoded while it is read.
	Scratch []byte
}

// Parse sets op, which is zero, to what r asks for.
func (r *Request) Parse(op *service.Operation) *service.Problem {
	var q query
	q.parse(r.RawQuery, kinds[r.Kind].params)
	c, p := r.conditions()
	q.fail(p)
	switch {
	case r.Kind.Writes():
		r.parseWrite(op, &q, c)
	case r.Kind == History:
		r.parseHistory(&op.Read, &q)
	default:
		r.parseRead(&op.Read, &q, c)
	}
	return q.problem
}
