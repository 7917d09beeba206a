package httpapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

func setRevision(c *gin.Context, r kv.Revision) {
	c.Header(revisionHeader, strconv.FormatUint(uint64(r), 10))
}

func (a *API) backup(c *gin.Context, admin service.Admin) *service.Problem {
	backup, p := admin.Backup()
	if p != nil {
		return p
	}
	defer backup.Close()
	if c.Request.Method == http.MethodHead { // The length is known only once the file is written.
		setType(c.Writer.Header(), rawType)
		setRevision(c, backup.Revision)
		return nil
	}
	// Writing the file takes as long as the data is large.
	out := stream{c.Writer}
	if err := http.NewResponseController(c.Writer).SetWriteDeadline(time.Time{}); err != nil {
		return service.ProblemOf(err)
	}
	spool, err := backup.Spool()
	if err != nil {
		return service.ProblemOf(errors.Join(err, out.allow(TransferTimeout)))
	}
	defer spool.Close()
	setType(c.Writer.Header(), rawType)
	setRevision(c, spool.Revision)
	c.Header("Content-Length", strconv.FormatInt(spool.Size, 10))
	ctx, end := admin.Lasting(c.Request.Context())
	defer end()
	for left := spool.Size; left > 0 && err == nil; left -= pieceBytes {
		if err = context.Cause(ctx); err == nil {
			_, err = io.CopyN(out, spool, min(left, pieceBytes))
		}
	}
	if err != nil {
		a.Log.Warn("a backup was not sent in full", "revision", spool.Revision, "error", err)
		return nil
	}
	a.NoteBackup()
	return nil
}

func (a *API) changeRoster(c *gin.Context, admin service.Admin) *service.Problem {
	id, err := strconv.ParseUint(c.Param("id"), 10, 16)
	if err != nil || id == 0 {
		return service.BadRequest.Because("%.64q is not a node's id; give a number from 1 to 65535", c.Param("id"))
	}
	roster, p := admin.ChangeRoster(cluster.Change{ID: cluster.NodeID(id), Remove: c.Request.Method == http.MethodDelete})
	if p != nil {
		return p
	}
	return a.respondJSON(c, struct {
		Roster []cluster.NodeID `json:"roster"`
	}{roster})
}

func (a *API) advanceRevision(c *gin.Context, admin service.Admin) *service.Problem {
	q := queryOf(c.Request.URL.RawQuery, pAtLeast)
	atLeast := q.revision(pAtLeast)
	if atLeast == 0 {
		q.malformed(pAtLeast, "the revision to move up to, such as at_least=1000000000")
	}
	if p := cmp.Or(q.problem, checkConditions(c.Request.Header)); p != nil {
		return p
	}
	revision, p := admin.AdvanceRevision(atLeast)
	if p != nil {
		return p
	}
	setRevision(c, revision)
	return a.respondJSON(c, struct {
		Revision kv.Revision `json:"revision"`
	}{revision})
}

func (a *API) digest(c *gin.Context, admin service.Admin) *service.Problem {
	q := queryOf(c.Request.URL.RawQuery, pRevision)
	at := q.moment(pRevision)
	if q.problem != nil {
		return q.problem
	}
	revision, p := admin.Resolve(at)
	if p != nil {
		return p
	}
	var digest service.Digest
	if q.has(pRevision) {
		digest, p = admin.DigestAt(c.Request.Context(), revision)
	} else {
		digest, p = admin.Digest()
	}
	if p != nil {
		return p
	}
	setRevision(c, digest.Present)
	return a.respondJSON(c, struct {
		Revision kv.Revision `json:"revision"`
		Digest   string      `json:"digest"`
	}{digest.Of, digest.Sum.String()})
}
