package server

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 32 << 10
	headerTimeout  = 10 * time.Second
	// transferTimeout bounds the reading of a request, and the writing of an
	// answer or of each piece of a stream.
	transferTimeout = 30 * time.Second
	// idleTimeout is above the 90 s of Go's clients, so that they hang up first.
	idleTimeout = 2 * time.Minute
	// discardTimeout and maxDiscardBytes bound the reading of a refused body.
	discardTimeout  = 500 * time.Millisecond
	maxDiscardBytes = 16 << 20
	// discardRate bounds it for all requests together, in bytes a second.
	discardRate = 16 << 20
	// spareConnections are accepted beyond the limit, in order to be refused.
	spareConnections = 1024
)

// connections keeps count of the clients' connections.
type connections struct {
	open *budget
	// unused has the connections that have brought no request yet.
	unused sync.Map
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.open.used.Add(1)
		c.unused.Store(conn, nil)
	case http.StateActive:
		c.unused.Delete(conn)
	case http.StateClosed, http.StateHijacked:
		c.open.give(1)
		c.unused.Delete(conn)
	}
}

// closeUnused spares a shutdown the wait for connections that clients dialled ahead.
func (c *connections) closeUnused() {
	for conn := range c.unused.Range {
		conn.(net.Conn).Close()
	}
}
