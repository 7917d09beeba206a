package client

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// An idempotencyKey is a client's random prefix and a count. The zero key is none.
type idempotencyKey struct {
	prefix string
	count  uint64
}

func (k idempotencyKey) append(to []byte) []byte {
	return strconv.AppendUint(append(to, k.prefix...), k.count, 36)
}

// A message is what one HTTP request, or one frame of a batch, carries.
type message struct {
	method string
	// target is the escaped path and query.
	target string
	body   []byte
	key    idempotencyKey
	first  firstSent
}

// A head is what the client needs of an answer's status line and headers.
type head struct {
	status int
	// revision is the store's, and keyRevision the key's.
	revision, keyRevision Revision
	// length is the body's, or -1.
	length int64
}

// A conn is an HTTP/1.1 connection, which one request uses at a time.
type conn struct {
	net.Conn
	socket *net.TCPConn
	to     *url.URL
	// basePath is the endpoint's escaped path, which goes before every target.
	basePath  string
	transport *transport
	in        *bufio.Reader
	out       []byte
	idleSince time.Time

	// limits are those of the present request, and alarm is the socket's deadline.
	limits limits
	alarm  time.Time
	// aborted is why the connection was closed.
	aborted atomic.Pointer[error]
}

// abort closes c, from any goroutine. Whoever is using it gets cause.
func (c *conn) abort(cause error) {
	c.aborted.CompareAndSwap(nil, &cause)
	_ = c.socket.Close() // Nothing that is still unsent matters.
}

// arm gives the node its allowance of silence, from now. Moving a deadline can
// wake a thread, so one that is nearly right stays.
func (c *conn) arm() {
	var alarm time.Time
	if !c.limits.probe {
		allowance := c.limits.allowance()
		alarm = time.Now().Add(allowance)
		if early := alarm.Sub(c.alarm); early >= 0 && early < min(allowance/16, 50*time.Millisecond) && c.limits.patience == allowance {
			return
		}
	}
	c.alarm = alarm
	_ = c.SetDeadline(alarm) // It fails only if c is closed, and then so does the next step.
}

func (c *conn) Read(p []byte) (int, error) {
	c.arm()
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *conn) explain(err error) error {
	switch cause := c.aborted.Load(); {
	case err != nil && cause != nil:
		return *cause
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	}
	return err
}

// roundTrip sends m, and reads the answer up to its body.
func (c *conn) roundTrip(m message) (*http.Response, error) {
	const maxKeptBytes = 64 << 10
	request := c.appendRequest(c.out[:0], m)
	if cap(request) <= maxKeptBytes {
		c.out = request
	}
	c.arm()
	_, err := c.Write(request)
	err = c.explain(err)
	if errors.Is(err, errSilent) {
		return nil, err
	}
	// A node may refuse a request before it has all of it.
	if _, readErr := c.in.Peek(1); readErr != nil {
		if errors.Is(readErr, io.EOF) {
			readErr = errHungUp
		}
		return nil, readErr
	}
	res, readErr := http.ReadResponse(c.in, nil)
	if readErr == nil && err != nil {
		res.Close = true
	}
	return res, c.explain(readErr)
}

var errHungUp = errors.New("the node closed the connection without an answer")

func (c *conn) appendRequest(to []byte, m message) []byte {
	line := func(parts ...string) {
		for _, part := range parts {
			to = append(to, part...)
		}
		to = append(to, "\r\n"...)
	}
	line(m.method, " ", c.basePath, m.target, " HTTP/1.1")
	line("Host: ", c.to.Host)
	if token := c.transport.token; token != "" && m.target != healthTarget {
		line("Authorization: Bearer ", token)
	}
	if m.key.count != 0 {
		to = m.key.append(append(to, "Idempotency-Key: "...))
		line()
	}
	to = m.first.appendHeaders(to)
	if m.target == batchTarget {
		line("Content-Type: application/vnd.latchkey.batch")
	}
	if m.method != http.MethodGet {
		to = strconv.AppendInt(append(to, "Content-Length: "...), int64(len(m.body)), 10)
		line()
	}
	line()
	return append(to, m.body...)
}

func headOf(res *http.Response) head {
	revision := func(header string) Revision {
		if values := res.Header[header]; len(values) > 0 {
			n, _ := strconv.ParseUint(strings.Trim(values[0], `W/"`), 10, 64) // Zero if it is not ours.
			return Revision(n)
		}
		return 0
	}
	return head{res.StatusCode, revision("Latchkey-Revision"), revision("Etag"), res.ContentLength}
}
