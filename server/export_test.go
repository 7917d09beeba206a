package server

import "github.com/gin-gonic/gin"

// StartLimited is Start with some budgets resized. They are named as in the metrics.
func StartLimited(config Config, sizes map[string]int64) (*Server, error) {
	l := newLimits()
	for _, b := range l.budgets() {
		if size, ok := sizes[b.label]; ok {
			b.size = size
		}
	}
	return start(config, nil, l)
}

// Routes returns what the server really serves.
func (s *Server) Routes() gin.RoutesInfo { return s.http.Handler.(*gin.Engine).Routes() }

// Keys returns every key of the config.
func Keys() []string { return keysUnder("", new(Config).settings()) }
