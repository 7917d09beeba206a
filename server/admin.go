package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

func setRevision(c *gin.Context, r kv.Revision) {
	c.Header(revisionHeader, strconv.FormatUint(uint64(r), 10))
}

// backup writes a cut to a file and sends that, so a stalled download holds no
// part of the store.
func (s *Server) backup(c *gin.Context, _ auth.Grant) *operation.Problem {
	if p := s.limits.backups.take(1); p != nil {
		return p
	}
	defer s.limits.backups.give(1)
	if err := s.node.Sync(replica.Everything, node.Quorum); err != nil {
		return operation.ProblemOf(err)
	}
	if c.Request.Method == http.MethodHead { // The length is known only once the file is written.
		setType(c.Writer.Header(), rawType)
		setRevision(c, s.node.Store().Revision())
		return nil
	}
	// Writing the file takes as long as the data is large.
	out := stream{c.Writer}
	if err := http.NewResponseController(c.Writer).SetWriteDeadline(time.Time{}); err != nil {
		return operation.ProblemOf(err)
	}
	spool, err := s.node.Spool((*store.Cut).WriteBackup)
	if err != nil {
		return operation.ProblemOf(errors.Join(err, out.allow(transferTimeout)))
	}
	defer spool.Close()
	setType(c.Writer.Header(), rawType)
	setRevision(c, spool.Revision)
	c.Header("Content-Length", strconv.FormatInt(spool.Size, 10))
	if _, err := io.Copy(out, spool); err != nil {
		s.log.Warn("a backup was not sent in full", "revision", spool.Revision, "error", err)
	}
	return nil
}

func (s *Server) changeRoster(c *gin.Context, _ auth.Grant) *operation.Problem {
	id, err := strconv.ParseUint(c.Param("id"), 10, 16)
	if err != nil || id == 0 {
		return operation.BadRequest.Because("%.64q is not a node's id; give a number from 1 to 65535", c.Param("id"))
	}
	change := cluster.Change{ID: cluster.NodeID(id), Remove: c.Request.Method == http.MethodDelete}
	if change.Remove {
		if err := s.node.Sync(replica.Everything, node.Quorum); err != nil {
			return operation.ProblemOf(err)
		}
		roster := s.node.Status().View.Roster
		if _, listed := roster.Holder(change.ID); !listed {
			return operation.NotFound.Because("node %d is not on the roster, which is %v", id, roster.IDs())
		}
	}
	if err := s.node.ChangeRoster(change); err != nil {
		return operation.ProblemOf(err)
	}
	// A node that removes itself is not in the view that has the new roster.
	roster := slices.DeleteFunc(s.node.Status().View.Roster.IDs(), func(id cluster.NodeID) bool { return change.Remove && id == change.ID })
	return s.respondJSON(c, struct {
		Roster []cluster.NodeID `json:"roster"`
	}{roster})
}

func (s *Server) digest(c *gin.Context, _ auth.Grant) *operation.Problem {
	revision, given, p := operation.ParseRevisionParam(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	if given {
		p = s.awaitRevision(c.Request.Context(), revision)
	} else if err := s.node.Sync(replica.Everything, node.Lease); err != nil {
		p = operation.ProblemOf(err)
	}
	if p != nil {
		return p
	}
	now := s.node.Store().Usage()
	digest := now.Digest
	if !given {
		revision = now.Revision
	} else if revision != now.Revision {
		digest, p = s.pastDigest(revision)
		if p != nil {
			return p
		}
	}
	setRevision(c, now.Revision)
	return s.respondJSON(c, struct {
		Revision kv.Revision `json:"revision"`
		Digest   string      `json:"digest"`
	}{revision, digest.String()})
}

// awaitRevision needs no view, so a node that is catching up can be compared too.
func (s *Server) awaitRevision(ctx context.Context, r kv.Revision) *operation.Problem {
	ctx, cancel := context.WithTimeout(ctx, replica.RequestTimeout)
	defer cancel()
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for s.node.Store().Revision() < r {
		select {
		case <-poll.C:
		case <-s.life.Done():
			return operation.ProblemOf(errClosing)
		case <-ctx.Done():
			return operation.NotApplied.Because("this node is at revision %d, and did not reach %d in %v; see its status",
				s.node.Store().Revision(), r, replica.RequestTimeout)
		}
	}
	return nil
}

func (s *Server) pastDigest(r kv.Revision) (kv.Digest, *operation.Problem) {
	next, _, err := s.node.Store().History(max(r, 1)-1, 1)
	if err != nil {
		return 0, operation.ProblemOf(err)
	}
	if len(next) == 0 || next[0].Update.Revision != r {
		return 0, operation.NotFound.Because("no update has revision %d; take a revision from another node's digest", r)
	}
	return next[0].Digest, nil
}
