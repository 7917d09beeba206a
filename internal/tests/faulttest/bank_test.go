//go:build linux

package faulttest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

const (
	accounts       = 5
	openingBalance = 100
)

// bank moves money between accounts in transactions. Every listing, even a stale
// one, must show the same sum.
type bank struct{}

type account struct {
	key      string
	balance  int
	revision uint64
}

func (b bank) start(l *load) {
	for i := range accounts {
		l.put(l.anyNode(), fmt.Sprint("bank/", i), strconv.Itoa(openingBalance))
	}
	for _, n := range l.targets {
		eventually(l.t, func() error { return b.opened(n) })
		l.work("transfer", 2*pace, func() bool { return b.transfer(l, n) })
	}
}

// opened makes sure that even a stale listing on the node has every account.
func (bank) opened(n *node) error {
	if a := (request{method: "GET", path: "/v1/kv?prefix=bank/"}).send(n); len(a.json().Items) != accounts {
		return fmt.Errorf("node %d lists the accounts as %v", n.ID, a)
	}
	return nil
}

func (b bank) transfer(l *load, n *node) bool {
	books, ok := b.audit(l, n)
	if !ok {
		return false
	}
	order, amount := rand.Perm(accounts), 1+rand.N(10)
	from, to := books[order[0]], books[order[1]]
	req := request{method: "POST", path: "/v1/txn", body: fmt.Sprintf(`{
		"if":   [{"key": %[1]q, "revision": %[2]d}, {"key": %[4]q, "revision": %[5]d}],
		"then": [{"op": "put", "key": %[1]q, "value": "%[3]d"}, {"op": "put", "key": %[4]q, "value": "%[6]d"}]}`,
		from.key, from.revision, from.balance-amount, to.key, to.revision, to.balance+amount)}
	a := req.send(n)
	if a.decided() && !a.ok() {
		l.unexpected(req, a)
	}
	return a.json().Succeeded
}

func (bank) audit(l *load, n *node) (books []account, ok bool) {
	a := request{method: "GET", path: "/v1/kv?prefix=bank/&consistency=stale"}.send(n)
	if !a.decided() {
		return nil, false
	}
	books, err := balancedBooks(a)
	if err != nil {
		l.t.Errorf("node %d: %v", n.ID, err)
	}
	return books, err == nil
}

// balancedBooks returns the accounts in a listing, if it has them all and all the money.
func balancedBooks(listing answer) (books []account, err error) {
	sum := 0
	for _, item := range listing.json().Items {
		balance, err := strconv.Atoi(item.Value)
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %w", errUnbalanced, item.Key, err)
		}
		books, sum = append(books, account{item.Key, balance, item.Revision}), sum+balance
	}
	if len(books) != accounts || sum != accounts*openingBalance {
		return nil, fmt.Errorf("%w: %d accounts hold %d, and %d opened with %d: %v",
			errUnbalanced, len(books), sum, accounts, accounts*openingBalance, listing)
	}
	return books, nil
}

func (b bank) check(l *load) {
	for _, n := range l.targets {
		if _, ok := b.audit(l, n); !ok {
			l.t.Errorf("node %d failed the last audit", n.ID)
		}
	}
}

func TestVerdictOnTransfers(t *testing.T) {
	for name, test := range map[string]struct {
		balances string
		want     error
	}{
		"a whole transfer":            {"93 107 100 100 100", nil},
		"a debit without its credit":  {"93 100 100 100 100", errUnbalanced},
		"a credit without its debit":  {"100 107 100 100 100", errUnbalanced},
		"an empty account is missing": {"200 100 100 100", errUnbalanced},
		"an empty account is garbled": {"200 100 100 100 ?", errUnbalanced},
	} {
		var items []string
		for i, balance := range strings.Fields(test.balances) {
			items = append(items, fmt.Sprintf(`{"key": "bank/%d", "value": %q}`, i, balance))
		}
		_, err := balancedBooks(answer{body: `{"items": [` + strings.Join(items, ",") + `]}`})
		wantVerdict(t, name, err, test.want)
	}
}
