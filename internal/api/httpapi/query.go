package httpapi

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// A param is a query parameter of any route.
type param uint8

const (
	pToken param = iota
	pTTL
	pAdd
	pIfRevision
	pLock
	pWait
	pOwner
	pConsistency
	pKey
	pPrefix
	pLimit
	pAfter
	pValues
	pInitial
	pRevision
	pDuration
	pKinds
	pFrom
	pSeparator
	pBefore
	pPrevious
	pBinaryKeys // It is accepted, and changes nothing.
	pMode
	pEarly
	pSeconds
	pDebug
	pGC
	pAtLeast
	pAt
	pReadPrefix
	pUnlimited
	pExpires
	pBytes
	pKeys
	params
)

var paramNames = [params]string{
	pToken: "token", pTTL: "ttl", pAdd: "add", pIfRevision: "if_revision", pLock: "lock", pWait: "wait",
	pOwner: "owner", pConsistency: "consistency", pKey: "key", pPrefix: "prefix", pLimit: "limit",
	pAfter: "after", pValues: "values", pInitial: "initial", pRevision: "revision",
	pDuration: "duration", pKinds: "kinds", pFrom: "from",
	pSeparator: "separator", pBefore: "before", pPrevious: "previous", pBinaryKeys: "binary_keys", pMode: "mode",
	pSeconds: "seconds", pDebug: "debug", pGC: "gc",
	pEarly: "early", pAtLeast: "at_least", pAt: "at",
	pReadPrefix: "read_prefix", pUnlimited: "unlimited", pExpires: "expires", pBytes: "bytes", pKeys: "keys",
}

func (p param) String() string { return paramNames[p] }

type paramSet uint64

func setOf(list ...param) (set paramSet) {
	for _, p := range list {
		set |= 1 << p
	}
	return set
}

func (s paramSet) has(p param) bool { return s&(1<<p) != 0 }

func (s paramSet) String() string {
	var names []string
	for p := range params {
		if s.has(p) {
			names = append(names, p.String())
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}

// A query is the parameters of one request. It remembers the first problem, so
// that its user can read them all and check once.
type query struct {
	given   paramSet
	values  [params]string
	problem *service.Problem
	// Those that are repeatable go to repeated alone, in their order.
	repeatable paramSet
	repeated   []pair
}

type pair struct {
	param
	value string
}

// queryOf reads the parameters of a route whose speed does not matter.
func queryOf(raw string, allowed ...param) *query {
	q := new(query)
	q.parse(raw, setOf(allowed...))
	return q
}

func (q *query) fail(p *service.Problem) {
	if q.problem == nil {
		q.problem = p
	}
}

func (q *query) has(p param) bool { return q.given.has(p) }

func (q *query) parse(raw string, allowed paramSet) {
	for raw != "" && q.problem == nil {
		var text string
		text, raw, _ = strings.Cut(raw, "&")
		if text == "" {
			continue
		}
		name, escaped, _ := strings.Cut(text, "=")
		i := slices.Index(paramNames[:], name)
		value, err := url.QueryUnescape(escaped)
		switch p := param(i); {
		case i < 0 || !allowed.has(p):
			q.fail(service.BadRequest.Because("the parameter %.64q is unknown here; this request takes %s", name, allowed))
		case q.has(p):
			q.fail(service.BadRequest.Because("the parameter %s is repeated; give it once", p))
		case err != nil:
			q.fail(service.BadRequest.Because("the parameter %s has an %v; write a percent sign as %%25", p, err))
		case q.repeatable.has(p):
			q.repeated = append(q.repeated, pair{p, value})
		case value == "" && p != pPrefix:
			q.fail(service.BadRequest.Because("the parameter %s is empty; give it a value, or leave it out", p))
		default:
			q.given, q.values[p] = q.given|1<<p, value
		}
	}
	q.flag(pBinaryKeys, true)
}

func (q *query) malformed(p param, want string) {
	q.fail(service.BadRequest.Because("%s=%.64q is not valid; give %s", p, q.values[p], want))
}

func (q *query) require(p param, example string) {
	if !q.has(p) {
		q.fail(service.BadRequest.Because("the parameter %s is missing; add %s=%s", p, p, example))
	}
}

func (q *query) revision(p param) kv.Revision {
	if !q.has(p) {
		return 0
	}
	r, ok := parseRevision(q.values[p])
	if !ok { // The value is not repeated, in case "token" was taken for the secret one.
		q.fail(service.BadRequest.Because("the parameter %s is not valid; give a whole number from 0 to %d", p, kv.MaxRevision))
	}
	return r
}

func (q *query) moment(p param) (m kv.Moment) {
	// The plus sign of a time zone is seldom escaped.
	if q.has(p) && m.Set(strings.ReplaceAll(q.values[p], " ", "+")) != nil {
		q.fail(service.BadRequest.Because("the parameter %s is not valid; %v", p, kv.ErrBadMoment))
	}
	return m
}

func parseRevision(text string) (kv.Revision, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return kv.Revision(n), err == nil && kv.Revision(n) <= kv.MaxRevision
}

func (q *query) duration(p param, absent, least, most time.Duration) time.Duration {
	if !q.has(p) {
		return absent
	}
	d, err := duration.Parse(q.values[p])
	if err != nil || d < least || d > most {
		q.malformed(p, "a duration with its unit, such as 30s, from "+least.String()+" to "+strings.TrimSuffix(most.String(), "0m0s"))
	}
	return d
}

func (q *query) limit(absent, most int) int { return q.number(pLimit, absent, 1, most) }

func (q *query) number(p param, absent, least, most int) int {
	if !q.has(p) {
		return absent
	}
	n, err := strconv.Atoi(q.values[p])
	switch {
	case err == nil && n >= least && n <= most:
	case most == math.MaxInt:
		q.malformed(p, "a whole number from "+strconv.Itoa(least)+" up")
	default:
		q.malformed(p, "a whole number from "+strconv.Itoa(least)+" to "+strconv.Itoa(most))
	}
	return n
}

func (q *query) flag(p param, absent bool) bool {
	if !q.has(p) {
		return absent
	}
	if q.values[p] != "true" && q.values[p] != "false" {
		q.malformed(p, "true or false")
	}
	return q.values[p] == "true"
}

// filter reads the keys of a watch or a history.
func (q *query) filter() (key string, prefix bool) {
	if q.has(pKey) == q.has(pPrefix) {
		q.fail(service.BadRequest.Because("give exactly one of key=K and prefix=P; an empty prefix stands for every key"))
	}
	return q.values[pKey] + q.values[pPrefix], q.has(pPrefix)
}

func (q *query) consistency() service.Consistency {
	switch q.values[pConsistency] {
	case "", "quorum":
	case "lease":
		return service.LeaseRead
	case "stale":
		return service.StaleRead
	default:
		q.malformed(pConsistency, "lease, quorum or stale")
	}
	return service.QuorumRead
}
