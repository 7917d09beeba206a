package server

import (
	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// StartLimited is Start with some budgets resized. They are named as in the metrics.
func StartLimited(config Config, sizes map[string]int64) (*Server, error) {
	l := budget.New(budget.Memory())
	for _, b := range l.Pools {
		if size, ok := sizes[b.Label]; ok {
			b.Size, b.Reserve = int(size), min(b.Reserve, int(size)/4)
		}
	}
	return StartWithin(config, l)
}

// StartWithin is Start with a budget from which the test can borrow too.
func StartWithin(config Config, l *budget.Budget) (*Server, error) { return start(config, nil, l) }

// Routes returns what the server really serves.
func (s *Server) Routes() gin.RoutesInfo { return s.routes.(*gin.Engine).Routes() }
