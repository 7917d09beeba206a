package service

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/crypto/bcrypt"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// maxPasswordBytes is all that bcrypt looks at.
	maxPasswordBytes = 72
	// maxHashCost bounds a hash that was made elsewhere, to about a second of work.
	maxHashCost = 14
	// maxHashWait is how long a password waits for its turn.
	maxHashWait = 20 * time.Second
	// wrongRest is how many times as long as its hash took a wrong password holds up its name.
	wrongRest = 3
)

// hashers share out a quarter of the cores, or one, among passwords. Only one of a name asks at
// a time, so that a flood under one name leaves the others their turns.
type hashers struct {
	byName [256]budget.Pool
	cores  budget.Pool
}

func newHashers() *hashers {
	h := &hashers{cores: budget.Pool{Size: max(runtime.GOMAXPROCS(0)/4, 1)}}
	for i := range h.byName {
		h.byName[i].Size = 1
	}
	return h
}

// run calls hash in its turn, and reports whether that has succeeded.
func (h *hashers) run(client context.Context, name string, hash func() error) (bool, *Problem) {
	ctx, cancel := context.WithTimeout(client, maxHashWait)
	defer cancel()
	own, core := h.byName[xxhash.Sum64String(name)%uint64(len(h.byName))].Loan(""), h.cores.Loan("")
	if !own.Await(ctx, 1) || !core.Await(ctx, 1) {
		own.Repay()
		return false, Overloaded.Because("this node has too many passwords to check; try again shortly, or sign in with a token or a certificate")
	}
	began, rest := time.Now(), time.Duration(0)
	err := hash()
	if core.Repay(); err != nil {
		rest = wrongRest * time.Since(began)
	}
	time.AfterFunc(rest, own.Repay)
	return err == nil, nil
}

// HashPassword returns what the cluster keeps of a user's password.
func (a Admin) HashPassword(client context.Context, name, password string) (hash []byte, p *Problem) {
	if len(password) > maxPasswordBytes {
		return nil, BadRequest.Because("the password has %d bytes; shorten it to %d at most", len(password), maxPasswordBytes)
	}
	_, p = a.s.hashers.run(client, name, func() (err error) {
		hash, err = bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		return err
	})
	return hash, p
}

// CheckHash holds a password's hash that was made elsewhere to the cost that a node will bear.
func CheckHash(hash []byte) *Problem {
	const hashBytes = 60
	if cost, err := bcrypt.Cost(hash); err != nil || cost > maxHashCost || len(hash) > hashBytes {
		return BadRequest.Because("the password's hash is not valid; give one of bcrypt, with a cost of %d at most", maxHashCost)
	}
	return nil
}

// SignIn returns a token for a name and a password, which every node takes. The password may be the token
// of that name, or of none, and is then the answer. A wrong one has the problem Unauthorized.
func (s *Service) SignIn(client context.Context, name, password string) (string, *Problem) {
	isToken := func() bool {
		caller, known := s.tokens.ByToken(password)
		return known && cmp.Or(caller.Name, name) == name
	}
	if isToken() {
		return password, nil
	}
	if p := s.Sync(); p != nil {
		return "", p
	}
	if isToken() {
		return password, nil
	}
	wrong := Unauthorized.Because("the name or the password is wrong")
	u, _ := s.tokens.User(name)
	if u == nil || s.tokens.InConfig(name) || CheckHash(u.Password) != nil {
		return "", wrong
	}
	right, p := s.hashers.run(client, name, func() error { return bcrypt.CompareHashAndPassword(u.Password, []byte(password)) })
	if !right {
		return "", cmp.Or(p, wrong)
	}
	return s.tokens.Session(name, u.Password, time.Now()), nil
}
