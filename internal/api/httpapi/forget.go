package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

func (a *API) forget(c *gin.Context, admin service.Admin) *service.Problem {
	var before *kv.Moment
	q := queryOf(c.Request.URL.RawQuery, pBefore)
	if q.has(pBefore) {
		before = new(q.moment(pBefore))
	}
	if p := cmp.Or(q.problem, checkConditions(c.Request.Header)); p != nil {
		return p
	}
	// Erasing takes as long as the data is large.
	deadlines := http.NewResponseController(c.Writer)
	if err := errors.Join(deadlines.SetReadDeadline(time.Time{}), deadlines.SetWriteDeadline(time.Time{})); err != nil {
		return service.ProblemOf(err)
	}
	f, p := admin.Forget(c.Request.Context(), before)
	if p := cmp.Or(p, service.ProblemOf(stream{c.Writer}.allow(TransferTimeout))); p != nil {
		return p
	}
	status := http.StatusOK
	if len(f.Unconfirmed) > 0 {
		status = http.StatusAccepted
	}
	return a.respondJSONWith(c, status, struct {
		Oldest      kv.Revision      `json:"oldest_revision"`
		Confirmed   []cluster.NodeID `json:"confirmed"`
		Unconfirmed []cluster.NodeID `json:"unconfirmed"`
	}{f.Oldest, listOf(f.Confirmed), listOf(f.Unconfirmed)})
}
