package door

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"
)

// refusalTimeout bounds the writing of a refusal that no handler makes.
const refusalTimeout = time.Second

// readAheadBytes is the size of net/http's buffer. Longer reads go straight to a body.
const readAheadBytes = 4 << 10

// An http1Conn charges for each head of HTTP/1 before net/http parses it, and until
// its request has been answered. It lies above TLS, where the lines can be counted.
type http1Conn struct {
	net.Conn
	socket *socket
	// answering is set from the end of a head to the end of its answer.
	answering atomic.Bool
	// nextCost is that of the pipelined heads among the bytes that net/http last buffered.
	nextCost atomic.Int64
}

func (c *http1Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) == 1 || len(p) > readAheadBytes {
		return n, err // net/http is looking for a hang-up, or reading a body.
	}
	var head []byte
	rest := p[:n]
	if !c.answering.Load() {
		head = upToBlankLine(rest)
		_, rest, _ = bytes.Cut(rest, []byte{'\n'}) // The first line may be this request's own.
	}
	// No field is parsed before a request line, so a body costs nothing here.
	_, pipelined, _ := bytes.Cut(rest, []byte(" HTTP/"))
	c.nextCost.Store(int64(headCost(pipelined)))
	if head != nil && !c.socket.head.add(headCost(head)) {
		c.refuse(c.socket.door.config.Refusal)
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: errNoMemory} // To which net/http adds no answer.
	}
	return n, err
}

// upToBlankLine returns what may belong to the head that is being read.
func upToBlankLine(text []byte) []byte {
	const leadingBytes = 4 // net/http skips as many line ends before a request.
	skipped := min(leadingBytes, len(text))
	if i := bytes.Index(text[skipped:], []byte("\n\r\n")); i >= 0 {
		return text[:skipped+i]
	}
	return text
}

// headCost counts text twice, since it is held as a line and as strings. A field
// has three bytes at least.
func headCost(text []byte) int {
	return 2*len(text) + fieldBytes*min(bytes.Count(text, []byte{'\n'}), len(text)/3+1)
}

func (c *http1Conn) beginAnswer() {
	c.answering.Store(true)
	c.socket.markUsed()
}

// endAnswer gives a head's memory back. What net/http last buffered may hold the
// start of the next head, so that stays charged.
func (c *http1Conn) endAnswer() {
	c.answering.Store(false)
	c.socket.head.reset()
	if !c.socket.head.add(int(c.nextCost.Load())) {
		c.Close()
	}
}

// refuse sends a last answer, if the client will take it, and hangs up.
func (c *http1Conn) refuse(answer []byte) {
	if c.SetWriteDeadline(time.Now().Add(refusalTimeout)) == nil {
		_, _ = c.Write(answer)
	}
	c.Close()
}

// A secureHTTP1Conn shows net/http that its requests came over TLS.
type secureHTTP1Conn struct {
	*http1Conn
	secure *tls.Conn
}

func (c secureHTTP1Conn) ConnectionState() tls.ConnectionState { return c.secure.ConnectionState() }
