package server

import (
	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// StartLimited is Start with some budgets resized. They are named as in the metrics.
func StartLimited(config Config, sizes map[string]int64) (*Server, error) {
	l := service.NewLimits()
	for _, b := range l.Budgets() {
		if size, ok := sizes[b.Label]; ok {
			b.Size = size
		}
	}
	return start(config, nil, l)
}

// Routes returns what the server really serves.
func (s *Server) Routes() gin.RoutesInfo { return s.http.Handler.(*gin.Engine).Routes() }
