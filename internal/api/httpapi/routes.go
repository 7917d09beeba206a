package httpapi

import (
	"cmp"
	_ "embed"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"go.yaml.in/yaml/v3"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	// discardTimeout and maxDiscardBytes bound the reading of a refused body.
	discardTimeout  = 500 * time.Millisecond
	maxDiscardBytes = 16 << 20
	// discardRate bounds it for all requests together, in bytes a second.
	discardRate = 16 << 20
)

// A handler answers a request that the guard has admitted, or else returns the
// problem to answer it with.
type handler func(*gin.Context, auth.Caller) *service.Problem

// quietGin stops gin from printing its routes. The mode is global.
var quietGin = sync.OnceFunc(func() { gin.SetMode(gin.ReleaseMode) })

// Handler returns the handler of all routes.
func (a *API) Handler() http.Handler {
	quietGin()
	e := gin.New()
	// A key is never cleaned or redirected: a, a/ and a//b are three keys.
	e.RedirectTrailingSlash, e.HandleMethodNotAllowed, e.ForwardedByClientIP = false, true, false

	e.Use(func(c *gin.Context) {
		if isRead(c.Request) {
			c.Writer.Header()["Cache-Control"] = noStore
		}
	})
	get := func(pattern string, h gin.HandlerFunc) {
		e.Match([]string{http.MethodGet, http.MethodHead}, pattern, h)
	}

	for _, route := range Routes {
		pattern := route.Path
		if route.Named() {
			pattern += "*name"
		}
		if route.Method == http.MethodGet {
			get(pattern, a.guarded(a.operate(route)))
		} else {
			e.Handle(route.Method, pattern, a.guarded(a.operate(route)))
		}
	}
	e.POST("/v1/batch", a.guarded(plain(a.batch)))
	get("/v1/watch", a.guardedWith(a.watch, a.refuseWatch))

	get("/v1/status", a.confirmed(plain(a.status)))
	get("/v1/digest", a.asAdmin(a.digest))
	get("/v1/backup", a.asAdmin(plain(a.backup)))
	e.DELETE("/v1/history", a.asAdmin(a.forget))
	get("/v1/revision", a.guarded(a.revisionAt))
	e.POST("/v1/revision", a.asAdmin(a.advanceRevision))
	e.POST("/v1/trace", a.asAdmin(a.recordTrace))
	get("/v1/trace/:id", a.asAdmin(a.drawTrace))
	e.PUT("/v1/members/:id", a.asAdmin(plain(a.changeRoster)))
	e.DELETE("/v1/members/:id", a.asAdmin(plain(a.changeRoster)))
	get("/v1/tokens", a.asAdmin(plain(a.listTokens)))
	e.POST("/v1/tokens/*name", a.asAdmin(a.createToken))
	e.DELETE("/v1/tokens/*name", a.asAdmin(plain(a.revokeToken)))
	get("/v1/quotas", a.guarded(plain(a.listQuotas)))
	e.PUT("/v1/quotas/*name", a.asAdmin(a.setQuota))
	e.DELETE("/v1/quotas/*name", a.asAdmin(plain(a.deleteQuota)))
	get("/v1/openapi.json", a.confirmed(plain(a.describe)))
	get("/metrics", a.confirmed(a.serveMetrics))
	get("/debug/pprof/*name", a.asAdmin(a.profile))

	get("/healthz", func(c *gin.Context) { c.String(http.StatusOK, "ok\n") })
	get("/readyz", a.ready)
	get("/", a.console)
	get("/console/:file", a.console)

	e.NoRoute(func(c *gin.Context) {
		a.refuse(c, service.NotFound.Because("there is no route %.64q; keys lie under /v1/kv/, and /v1/openapi.json lists the rest", c.Request.URL.Path))
	})
	e.NoMethod(func(c *gin.Context) {
		a.refuse(c, MethodNotAllowed.Because("this route does not take %.16q; use %s", c.Request.Method, c.Writer.Header().Get("Allow")))
	})
	return e
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (a *API) guarded(h handler) gin.HandlerFunc { return a.guardedWith(h, a.refuse) }

func (a *API) guardedWith(h handler, refuse func(*gin.Context, *service.Problem)) gin.HandlerFunc {
	return func(c *gin.Context) {
		caller, p := a.admit(c)
		if !door.Admit(c.Request, caller.Name) {
			c.Header("Connection", "close")
			p = a.noRoom()
		}
		if p == nil {
			p = h(c, caller)
		}
		if p != nil {
			a.discardBody(c)
			refuse(c, p)
		}
	}
}

// noRoom is the answer on a spare connection.
func (a *API) noRoom() *service.Problem {
	return service.Overloaded.Because("this node is at its limit of %d connections, or of the memory for them, and applied nothing; try again shortly, or try another node",
		a.Limits.Connections.Size)
}

// admit finds out who is calling. A refusal is logged by its route, since the URL
// may have a token in it.
func (a *API) admit(c *gin.Context) (auth.Caller, *service.Problem) {
	caller, err := a.Service.Identify(tokenOf(c.Request), c.Request.TLS)
	p := cmp.Or(a.guard.screen(c.Request), service.ProblemOf(err))
	caller = caller.From(c.Request.RemoteAddr)
	if p != nil {
		a.Trail.Refused(caller, audit.Call{Action: c.Request.Method, Subject: c.FullPath(), Outcome: string(p.Code)})
	} else {
		a.Trail.Count(caller, 1)
	}
	return caller, p
}

// discardBody briefly reads what is left of a refused request. Many clients look
// for an answer only once they have sent it all, and would else see a broken pipe.
// A flood of large ones is left unread, since reading it would starve the node.
func (a *API) discardBody(c *gin.Context) {
	r := c.Request
	if r.ContentLength == 0 || r.Header["Expect"] != nil {
		return
	}
	err := http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(discardTimeout))
	// If much is left after this, the connection is closed.
	for read := 0; err == nil && read < maxDiscardBytes && (read == 0 || a.discards.AllowN(time.Now(), pieceBytes)); read += pieceBytes {
		_, err = io.CopyN(io.Discard, r.Body, pieceBytes)
	}
}

// confirmed is guarded for an answer that the node makes from its own state.
func (a *API) confirmed(h handler) gin.HandlerFunc {
	return a.guarded(func(c *gin.Context, caller auth.Caller) *service.Problem {
		if p := a.Service.Confirm(caller); p != nil {
			return p
		}
		return h(c, caller)
	})
}

// asAdmin keeps h for the tokens that the service takes for an administrator's.
func (a *API) asAdmin(h func(*gin.Context, service.Admin) *service.Problem) gin.HandlerFunc {
	return a.guarded(func(c *gin.Context, caller auth.Caller) *service.Problem {
		admin, p := a.Service.Admin(caller, c.Request.Method+" "+c.FullPath())
		if p != nil {
			return p
		}
		return h(c, admin)
	})
}

// plain refuses parameters and conditions, of which h takes none.
func plain[Caller any](h func(*gin.Context, Caller) *service.Problem) func(*gin.Context, Caller) *service.Problem {
	return func(c *gin.Context, caller Caller) *service.Problem {
		if p := queryOf(c.Request.URL.RawQuery).problem; p != nil {
			return p
		}
		if !isRead(c.Request) {
			if p := checkConditions(c.Request.Header); p != nil {
				return p
			}
		}
		return h(c, caller)
	}
}

// openAPI is kept as YAML, whose anchors spare it much repetition.
//
//go:embed openapi.yaml
var openAPI []byte

var parseOpenAPI = sync.OnceValues(func() (document map[string]any, err error) {
	err = yaml.Unmarshal(openAPI, &document)
	return document, err
})

func (a *API) describe(c *gin.Context, _ auth.Caller) *service.Problem {
	document, err := parseOpenAPI()
	if err != nil {
		return service.ProblemOf(err)
	}
	return a.respondJSON(c, document)
}
