package door_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

const patience = 20 * time.Second

// A house is a server behind a door. /endless answers without end, and other paths
// say whether the connection is a spare.
type house struct {
	t       *testing.T
	addr    string
	secure  bool
	timeout time.Duration
	*budget.Budget
	withGRPC     bool
	grpc         net.Listener
	begun, ended atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

func newHouse(t *testing.T, secure bool) *house {
	t.Parallel()
	h := &house{t: t, secure: secure, timeout: 2 * patience}
	h.Budget = budget.New(1 << 30)
	h.ArrivingBytes.Size = 1 << 20
	h.Connections.Reserve, h.ConnectionBytes.Reserve, h.ArrivingBytes.Reserve = 0, 0, 0
	return h
}

var serverTLS = sync.OnceValue(func() *tls.Config {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return &tls.Config{Certificates: s.TLS.Certificates}
})

func (h *house) open() *house {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.must(err)
	config := door.Config{
		Budget: h.Budget, Spares: 2, GRPC: h.withGRPC, Shed: func() {},
		HeaderTimeout: 2 * patience, TransferTimeout: h.timeout, MaxHeaderBytes: 32 << 10, Log: slog.New(slog.NewTextHandler(h, nil)),
	}
	if h.secure {
		config.TLS = serverTLS()
	}
	d := door.Open(listener, config)
	h.grpc = d.GRPC()
	server := d.Server(http.HandlerFunc(h.serve))
	go func() { _ = server.Serve(d) }()
	h.t.Cleanup(func() {
		server.Close()
		h.await("all is given back", func() bool {
			return h.Connections.Used()|h.ConnectionBytes.Used()|h.ArrivingBytes.Used() == 0
		})
	})
	h.addr = listener.Addr().String()
	return h
}

func (h *house) serve(w http.ResponseWriter, r *http.Request) {
	h.begun.Add(1)
	defer h.ended.Add(1)
	_, err := fmt.Fprint(w, "spare=", !door.Admit(r, r.URL.Query().Get("caller")))
	for r.URL.Path == "/endless" && err == nil {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.timeout))
		_, err = w.Write(make([]byte, 64<<10))
	}
}

func (h *house) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.Write(line)
}

func (h *house) warnings() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Count(h.log.String(), "WARN")
}

func (h *house) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *house) await(what string, holds func() bool) {
	h.t.Helper()
	testkit.Eventually(h.t, what, holds)
}

func (h *house) dialTCP() net.Conn {
	conn, err := net.Dial("tcp", h.addr)
	h.must(err)
	h.must(conn.SetDeadline(time.Now().Add(2 * patience)))
	h.t.Cleanup(func() { conn.Close() })
	return conn
}

func (h *house) dial(protocols ...string) net.Conn {
	if !h.secure {
		return h.dialTCP()
	}
	conn := tls.Client(h.dialTCP(), &tls.Config{InsecureSkipVerify: true, NextProtos: protocols})
	h.must(conn.Handshake())
	return conn
}

const small = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func unfinished(fields int) string { return "GET / HTTP/1.1\r\n" + strings.Repeat("a:\n", fields) }

func (h *house) send(conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	h.must(err)
}

func (h *house) expect(conn net.Conn, request, want string) {
	h.t.Helper()
	h.send(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	h.must(err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // A refusal may end with a reset.
	if got := fmt.Sprint(response.StatusCode, " ", string(body)); !strings.HasPrefix(got, want) {
		h.t.Fatalf("got %q; want %q", got, want)
	}
}

// stallHTTP2 sends requests, with the given flow-control window, and reads nothing.
func (h *house) stallHTTP2(path string, streams, window uint32) {
	conn := h.dial("h2")
	h.send(conn, http2.ClientPreface)
	framer := http2.NewFramer(conn, nil)
	h.must(framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window}))
	h.must(framer.WriteWindowUpdate(0, 1<<30))
	var head bytes.Buffer
	for name, value := range map[string]string{":method": "GET", ":scheme": "https", ":path": path} {
		h.must(hpack.NewEncoder(&head).WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	for i := range streams {
		h.must(framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true}))
	}
}

func TestHeadsAreChargedAsTheyArrive(t *testing.T) {
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			h := newHouse(t, secure).open()
			stalled := h.dial()
			h.send(stalled, unfinished(7000))
			h.await("the fields are charged", func() bool { return h.ArrivingBytes.Used() > 7000*128 })
			refused := h.dial()
			h.send(refused, unfinished(1200))
			if _, err := refused.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("a head without memory got %v", err)
			}
			h.expect(h.dial(), small, "200")
			h.expect(stalled, "Host: a\r\n\r\n", "200")
			h.await("the answer has freed them", func() bool { return h.ArrivingBytes.Used() == 0 })

			h.expect(h.dial(), small+unfinished(1200), "200")
			h.await("a pipelined head is charged", func() bool { return h.ArrivingBytes.Used() > 1000*128 })
		})
	}
}

func TestAHandshakeIsChargedAsItArrives(t *testing.T) {
	h := newHouse(t, true).open()
	h.send(h.dialTCP(), "\x16\x03\x01\x40\x00"+strings.Repeat("x", 16000))
	h.await("it is charged", func() bool { return h.ArrivingBytes.Used() > 16000 })
}

func TestStalledConnectionsCannotKeepAProbeOut(t *testing.T) {
	for name, limit := range map[string]func(*house){
		"count":  func(h *house) { h.Connections.Size = 1 },
		"memory": func(h *house) { h.ConnectionBytes.Size = 30 << 10 },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHouse(t, false)
			limit(h)
			first, oldestSpare := h.open().dial(), h.dial()
			for range 4 {
				h.dial()
			}
			h.expect(h.dial(), small, "200 spare=true")
			h.expect(first, small, "200 spare=false")
			_, err := io.ReadAll(oldestSpare)
			h.must(err)
		})
	}
}

func TestHTTP2IsOfferedOnlyWhileThereIsMemoryForIt(t *testing.T) {
	h := newHouse(t, true)
	h.ConnectionBytes.Size = 1 << 20
	h.open()
	for _, want := range []string{"h2", "http/1.1"} {
		if got := h.dial("h2", "http/1.1").(*tls.Conn).ConnectionState().NegotiatedProtocol; got != want {
			t.Errorf("got %s; want %s", got, want)
		}
	}
}

func TestHTTP2StreamsAreChargedUntilTheirAnswersAreTaken(t *testing.T) {
	h := newHouse(t, true)
	h.ConnectionBytes.Size = 1 << 20
	h.open().stallHTTP2("/", 200, 0)
	h.await("the memory is taken", func() bool { return h.ConnectionBytes.Used() > 990<<10 })
	if begun := h.begun.Load(); begun > 50 {
		t.Errorf("%d handlers ran", begun)
	}
}

func TestAStalledHTTP2ReaderLosesItsHandler(t *testing.T) {
	for name, window := range map[string]uint32{"the window is shut": 0, "the socket is full": 1 << 30} {
		t.Run(name, func(t *testing.T) {
			h := newHouse(t, true)
			h.timeout = time.Second
			h.open().stallHTTP2("/endless", 1, window)
			h.await("the handler ends", func() bool { return h.ended.Load() == 1 })
		})
	}
}

func TestOnlyAHandshakeThatShowsAMistakeIsLogged(t *testing.T) {
	h := newHouse(t, true).open()
	silent, reset := h.dialTCP(), h.dialTCP()
	h.send(reset, "\x16\x03")
	h.await("both have arrived", func() bool { return h.Connections.Used() == 2 })
	h.must(reset.(*net.TCPConn).SetLinger(0))
	silent.Close()
	reset.Close()
	h.await("both have gone", func() bool { return h.Connections.Used() == 0 })
	if h.warnings() != 0 {
		t.Fatal("a client that hung up is logged")
	}
	h.expect(h.dialTCP(), small, "400 Client sent an HTTP request to an HTTPS server")
	if tls.Client(h.dialTCP(), &tls.Config{ServerName: "untrusted"}).Handshake() == nil {
		t.Fatal("the certificate is trusted")
	}
	h.await("both mistakes are logged", func() bool { return h.warnings() == 2 })
}

func TestASmallBodyIsNotTakenForAHead(t *testing.T) {
	h := newHouse(t, false)
	h.ArrivingBytes.Size = 0
	conn := h.open().dial()
	for _, size := range []int{3000, 8000, 3000} {
		h.expect(conn, fmt.Sprintf("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("a: b\n", size/5)), "200")
	}
}

func TestAHeadIsChargedWhateverComesBeforeIt(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n"
	for name, writes := range map[string][2]string{
		"a body":        {post + "ok" + unfinished(1200), ""},
		"a long body":   {strings.Replace(post, "2", "5000", 1) + strings.Repeat("x", 5000) + unfinished(1000), ""},
		"leading CRLFs": {post + "ok", "\r\n\r\n" + unfinished(1200)},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHouse(t, false).open()
			conn := h.dial()
			h.expect(conn, writes[0], "200")
			h.send(conn, writes[1])
			h.await("the head is charged", func() bool { return h.ArrivingBytes.Used() > 900*128 })
		})
	}
}

func TestAClientMustSpeakTheProtocolThatItIsChargedFor(t *testing.T) {
	h := newHouse(t, true).open()
	for protocol, opening := range map[string]string{"h2": small, "http/1.1": http2.ClientPreface} {
		conn := h.dial(protocol)
		h.send(conn, opening)
		if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("with %s, got %d bytes and %v", protocol, n, err)
		}
	}
}

func TestACallersConnectionsKeepNoOtherOut(t *testing.T) {
	h := newHouse(t, false)
	h.Connections.Size, h.Connections.Reserve = 4, 4
	h.open()
	as := func(caller string) string { return strings.Replace(small, "/", "/?caller="+caller, 1) }
	for range 4 {
		h.expect(h.dial(), as("flooder"), "200 spare=false")
	}
	refused := h.dial()
	h.expect(refused, as("flooder"), "200 spare=true")
	refused.Close()
	h.await("it has gone", func() bool { return h.Connections.Used() == 4 })
	h.expect(h.dial(), as("tenant"), "200 spare=false")
}
