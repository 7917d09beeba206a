package httpapi

import (
	"fmt"
	"net/http"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
)

const maxProfileSeconds = 300

// profile answers `go tool pprof`. Package net/http/pprof would do, but importing it puts the
// profiles, and the command line with its secrets, on the default mux of any program that embeds a node.
func (a *API) profile(c *gin.Context, _ service.Admin) *service.Problem {
	var q query
	q.parse(c.Request.URL.RawQuery, setOf(pSeconds, pDebug, pGC))
	seconds, debug, collect := q.number(pSeconds, 30, 1, maxProfileSeconds), q.number(pDebug, 0, 0, 2), q.number(pGC, 0, 0, 1) == 1
	name := strings.TrimPrefix(c.Param("name"), "/")
	switch profile := pprof.Lookup(name); {
	case q.problem != nil:
		return q.problem
	case name == "profile":
		return profileCPU(c, time.Duration(seconds)*time.Second)
	case q.has(pSeconds):
		return service.BadRequest.Because("only the CPU's profile takes seconds; fetch this one twice, and compare them with go tool pprof -base")
	case name == "":
		var index strings.Builder
		for _, p := range pprof.Profiles() {
			fmt.Fprintln(&index, p.Name())
		}
		c.String(http.StatusOK, "%sprofile\n", &index)
	case profile == nil:
		return service.NotFound.Because("there is no profile %.64q; /debug/pprof/ lists them", name)
	default:
		if collect {
			runtime.GC()
		}
		setType(c.Writer.Header(), rawType)
		_ = profile.WriteTo(stream{c.Writer}, debug) // It fails if the client has gone.
	}
	return nil
}

func profileCPU(c *gin.Context, length time.Duration) *service.Problem {
	out := stream{c.Writer}
	if err := out.allow(length + TransferTimeout); err != nil {
		return service.ProblemOf(err)
	}
	setType(c.Writer.Header(), rawType)
	if c.Request.Method == http.MethodHead {
		return nil
	}
	if err := pprof.StartCPUProfile(out); err != nil {
		return service.Overloaded.Because("this process takes one CPU profile at a time; try again when that has ended")
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(length):
	case <-c.Request.Context().Done():
	}
	return nil
}
