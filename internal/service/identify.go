package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// The reasons for which a caller is not known.
var (
	ErrNoToken      = errors.New("the token is missing")
	ErrUnknownToken = errors.New("the token is unknown, revoked or expired")
	ErrUnknownName  = errors.New("no token or user has the certificate's common name")
)

// Identify finds a caller by its token, if it has sent one, and else by its certificate, which a
// browser or a proxy sends unasked. ProblemOf explains the error.
func (s *Service) Identify(token string, secure *tls.ConnectionState) (auth.Caller, error) {
	caller, err := s.identify(token, secure)
	// The caller may have heard of a change that has yet to be applied here. And only a node that is
	// up to date can say that the cluster does not know it.
	unsure := s.node.Amending() && (err != nil || caller.Replicated() || caller.Pass().Open) ||
		errors.Is(err, ErrUnknownName) || errors.Is(err, ErrUnknownToken) && auth.Issued(token)
	if !unsure {
		return caller, err
	}
	behind := s.node.Sync(replica.Everything, node.Quorum)
	if caller, err = s.identify(token, secure); err != nil && behind != nil {
		return caller, behind
	}
	return caller, err
}

func (s *Service) identify(token string, secure *tls.ConnectionState) (auth.Caller, error) {
	caller, known := s.tokens.Anybody()
	switch {
	case known:
	case token != "":
		if caller, known = s.tokens.ByToken(token); !known {
			return caller, ErrUnknownToken
		}
	case secure != nil && len(secure.VerifiedChains) > 0:
		name := secure.VerifiedChains[0][0].Subject.CommonName
		if caller, known = s.tokens.ByCertificate(name); !known {
			return caller, fmt.Errorf("%w, %.64q", ErrUnknownName, name)
		}
	default:
		return caller, ErrNoToken
	}
	return caller, nil
}

// ended returns why a caller may no longer be served. A read asks after its barrier, by when the
// node has applied every revocation that was answered before the read began.
func ended(caller auth.Caller) *Problem {
	if life := caller.Life(); life.Err() != nil {
		return ProblemOf(context.Cause(life))
	}
	return nil
}

// SyncFor is Sync for a read of what the service does not guard, by a caller who may have been revoked meanwhile.
func (s *Service) SyncFor(caller auth.Caller) *Problem {
	if p := s.Sync(); p != nil {
		return p
	}
	return ended(caller)
}

// Confirm comes before an answer from the node's own state, which no barrier guards. A token
// of the config needs no majority, and so is the way to a node that has none.
func (s *Service) Confirm(caller auth.Caller) *Problem {
	if !caller.Replicated() {
		return nil
	}
	if !s.CutOff() && s.Sync() == nil {
		return ended(caller)
	}
	return NotApplied.Because("this node reaches no majority, and so cannot tell whether this token has been revoked; use one of auth.tokens, or try another node")
}

// regranted reports whether a check that has come to p is worth repeating, and then brings its caller
// up to date. A node may have yet to apply a grant that another has answered.
func (s *Service) regranted(caller *auth.Caller, p *Problem) bool {
	if p == nil || p.Code != Forbidden || !caller.Replicated() || !s.node.Ready() || s.Sync() != nil {
		return false
	}
	*caller = s.tokens.Current(*caller)
	return true
}
