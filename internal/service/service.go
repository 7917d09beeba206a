// Package service is what a node offers its clients, apart from any protocol.
//
// A front end finds out who is calling, translates the request into one of this
// package's types, and translates the outcome back. Everything between happens
// here, in one order: the request is validated, authorized against the caller's
// grant, charged to the node's budgets, and only then handed to the node.
package service

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// What front ends need of the node's types.
type (
	// Consistency says what a read makes sure of.
	Consistency = node.Consistency
	// Status is what a node knows of itself and of its cluster.
	Status = node.Status
	// PeerStatus is what it knows of one other node.
	PeerStatus = election.PeerReport
)

// The consistencies, which package node describes.
const (
	QuorumRead = node.Quorum
	LeaseRead  = node.ReadLease
	StaleRead  = node.Stale
)

// A Service serves all the front ends of one node. It is safe for concurrent use.
type Service struct {
	node   *node.Node
	limits *budget.Budget
	trail  *audit.Trail
	tokens *auth.Keyring
	// life ends when the node begins to close. Its cause is told to those who wait.
	life context.Context
	// majority ends when the node has been without one for maxCutOff.
	majority atomic.Pointer[context.Context]

	counts  counts
	traces  traces
	hashers *hashers
}

// New returns the service of a node. Whatever waits without a short bound, as for
// a lock, ends with life.
func New(life context.Context, n *node.Node, limits *budget.Budget, trail *audit.Trail, tokens *auth.Keyring) *Service {
	s := &Service{node: n, limits: limits, trail: trail, tokens: tokens, life: life, hashers: newHashers()}
	n.Store().Observe(s.observe)
	go n.Hub().Run(life)
	go s.watchMajority(s.renewMajority())
	return s
}

// sync waits until all of the store may be read.
func (s *Service) sync(c node.Consistency) *Problem {
	return ProblemOf(s.node.Sync(replica.Everything, c))
}

// enter takes one place, and syncs. It keeps nothing if either fails.
func (s *Service) enter(caller auth.Caller, place *budget.Loan, c node.Consistency) *Problem {
	if !place.Hold(1) {
		return NoRoom(place)
	}
	s.limits.Cores.Note(caller.Name)
	p := cmp.Or(s.sync(c), ended(caller))
	if p != nil {
		place.Repay()
	}
	return p
}

// NoRoom returns the problem of a request whose loan could not be raised.
func NoRoom(l *budget.Loan) *Problem {
	return Overloaded.Because("this node is at its limit of %d %s, and applied nothing; try again shortly, or try another node", l.Pool().Size, l.Pool().Unit)
}

// until returns a child of ctx that also ends with any of the others, and then has its cause.
func until(ctx context.Context, others ...context.Context) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	stops := make([]func() bool, len(others))
	for i, other := range others {
		stops[i] = context.AfterFunc(other, func() { end(context.Cause(other)) })
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		end(nil)
	}
}
