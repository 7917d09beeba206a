package server

import (
	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
)

var svgType = []string{"image/svg+xml"}

func (s *Server) recordTrace(c *gin.Context, admin service.Admin) *service.Problem {
	duration, p := httpapi.ParseRecording(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	if err := (stream{c.Writer}).allow(duration + transferTimeout); err != nil {
		return service.ProblemOf(err)
	}
	id, t, p := admin.RecordTrace(c.Request.Context(), duration)
	if p != nil {
		return p
	}
	return s.respondJSON(c, struct {
		ID        string `json:"id"`
		Events    int    `json:"events"`
		Truncated bool   `json:"truncated"`
	}{id, t.Events(), t.Truncated()})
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
