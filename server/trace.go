package server

import (
	"encoding/json"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
)

var svgType = []string{"image/svg+xml"}

type recording struct {
	ID        string `json:"id"`
	Events    int    `json:"events"`
	Truncated bool   `json:"truncated"`
}

func (s *Server) recordTrace(c *gin.Context, admin service.Admin) *service.Problem {
	duration, early, p := httpapi.ParseRecording(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	out := stream{c.Writer}
	if err := out.allow(duration + transferTimeout); err != nil {
		return service.ProblemOf(err)
	}
	id, t, p := admin.RecordTrace(c.Request.Context(), duration, func() {
		if early {
			c.Header("Content-Type", "application/json")
			c.Header("X-Accel-Buffering", "no")
			// Some clients wait for a byte of the body. If this one has gone, the recording ends.
			_, _ = c.Writer.WriteString("\n")
			c.Writer.Flush()
		}
	})
	switch {
	case p != nil && c.Writer.Written():
		return nil // The status has gone out, so the empty body must tell.
	case p != nil:
		return p
	}
	answer := recording{id, t.Events(), t.Truncated()}
	if !early {
		return s.respondJSON(c, answer)
	}
	_ = json.NewEncoder(out).Encode(answer) // It fails if the client has gone.
	return nil
}

func (s *Server) drawTrace(c *gin.Context, admin service.Admin) *service.Problem {
	query, p := httpapi.ParseDiagram(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	t, p := admin.Trace(c.Param("id"))
	if p != nil {
		return p
	}
	setType(c.Writer.Header(), svgType)
	c.Header("Content-Security-Policy", "default-src 'none'")
	_, _ = c.Writer.Write(t.SVG(query)) // It fails if the client has gone.
	return nil
}
