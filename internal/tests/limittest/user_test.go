package limittest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// The data that every scene finds, and none removes: values of the greatest size under big/, and small ones under many/.
const bigKeys, manyKeys = 12, 24 * command.MaxTxnItems

func bigKey(i int) string  { return fmt.Sprintf("big/%02d", i) }
func manyKey(i int) string { return fmt.Sprintf("many/%03d/%d", i%500, i) }

func fill(u *user) {
	for i := range bigKeys {
		u.do("PUT /v1/kv/"+bigKey(i), u.bytes(command.MaxValueBytes))
	}
	for from := 0; from < manyKeys; from += command.MaxTxnItems {
		u.txn("", object{"then": times(command.MaxTxnItems, func(i int) object { return object{"op": "put", "key": manyKey(from + i), "value": "1"} })})
	}
}

// A user sends requests to one node, and keeps count of their outcomes.
type user struct {
	*rand.Rand
	ctx   context.Context
	url   string
	conn  *grpc.ClientConn
	heavy bool

	done     int
	refusals map[string]int
	fault    error
}

// The refusals that a legal request may get: for the state of the data or the load, and for the work that it asks.
var (
	excused = []string{
		"not_found", "condition_failed", "not_a_number", "overflow", "lock_held", "lock_lost", "limit_mismatch", "history_gone", "overloaded",
		"etcdserver: key not found", "etcdserver: requested lease not found", "etcdserver: mvcc: required revision has been compacted",
		"ResourceExhausted",
	}
	tooLarge = []string{"too_large", "etcdserver: request is too large"}
)

func (u *user) refused(request, code, detail string) {
	if u.refusals == nil {
		u.refusals = make(map[string]int)
	}
	u.refusals[code]++
	if !slices.Contains(excused, code) && (!u.heavy || !slices.Contains(tooLarge, code)) {
		u.fault = cmp.Or(u.fault, fmt.Errorf("%.200s got %s: %.400s", request, code, detail))
	}
}

// A reply has those fields of an answer that later requests need.
type reply struct {
	Code            string
	Revision, Token int64
}

// do sends a request such as "GET /v1/kv/a". Its headers are names and values in turn.
func (u *user) do(line, body string, headers ...string) (r reply) {
	header := make(http.Header)
	for pair := range slices.Chunk(headers, 2) {
		header.Set(pair[0], pair[1])
	}
	method, target, _ := strings.Cut(line, " ")
	status, answer, err := send(u.ctx, method, u.url+target, body, header)
	if err != nil {
		u.refused(line, "no answer", err.Error())
		return r
	}
	if line == "POST /v1/batch" && status == http.StatusOK {
		u.judgeBatch(string(answer))
		return r
	}
	return u.judge(line, status, answer)
}

func (u *user) judge(line string, status int, answer []byte) (r reply) {
	_ = json.Unmarshal(answer, &r) // A value is no JSON.
	if status >= http.StatusBadRequest {
		u.refused(line, r.Code, string(answer))
	} else {
		u.done++
	}
	return r
}

func (u *user) judgeBatch(results string) {
	for results != "" {
		head, rest, _ := strings.Cut(results, "\n")
		var index, status, size int
		if _, err := fmt.Sscan(head, &index, &status, &size); err != nil || size >= len(rest) {
			u.refused("a batch", "a broken result", head)
			return
		}
		u.judge(fmt.Sprint("operation ", index, " of a batch"), status, []byte(rest[:size]))
		results = rest[size+1:]
	}
}

// called judges the outcome of a call of etcd's API, and reports whether it has succeeded.
func (u *user) called(method string, err error) bool {
	if err == nil {
		u.done++
	} else if s := status.Convert(err); strings.HasPrefix(s.Message(), "etcdserver: ") {
		u.refused(method, s.Message(), "")
	} else if strings.Contains(s.Message(), "and it changed nothing; ") {
		u.refused(method, "too_large", s.Message())
	} else {
		u.refused(method, s.Code().String(), s.Message())
	}
	return err == nil
}

// revision returns one that the cluster has just reached.
func (u *user) revision() int64 { return u.do("PUT /v1/kv/mark", "").Revision }

func (u *user) coin() bool { return u.IntN(2) == 0 }

// upTo returns a limit more often than any other number.
func (u *user) upTo(limit int) int { return pick(u, limit, limit, 1+u.IntN(limit)) }

// bytes returns text that is plain, or that grows sixfold in JSON, or that is not UTF-8.
func (u *user) bytes(n int) string { return strings.Repeat(pick(u, "a", "\x00", "\xff"), n) }

// own returns a prefix that no other scene uses.
func (u *user) own() string { return fmt.Sprintf("own/%08x/", u.Uint32()) }

// longest pads a name to the greatest length.
func longest(name, filler string) string {
	return name + strings.Repeat(filler, command.MaxKeyBytes-len(name))
}

// long pads one to that of a lock, at which the most keys still fit a transaction.
func long(name, filler string) string { return longest(name, filler)[:command.MaxLockBytes] }

func pick[T any](u *user, choices ...T) T { return choices[u.IntN(len(choices))] }

func times[T any](n int, item func(i int) T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = item(i)
	}
	return list
}
