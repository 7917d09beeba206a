package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

const patience = 20 * time.Second

// An api is a client of one node. It holds every answer against the OpenAPI document.
type api struct {
	t      *testing.T
	url    string
	client *http.Client
	header http.Header
	// foreign is set for etcd's gateway, which that document does not describe.
	foreign bool
}

func connect(t *testing.T, url string) api {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return api{t: t, url: url, client: &http.Client{Transport: transport}, header: http.Header{}}
}

// localConfig is that of a one-node cluster on free ports.
func localConfig(t testing.TB) server.Config {
	c := server.DefaultConfig()
	c.Node.DataDir = t.TempDir()
	c.HTTP.Listen, c.Peer.Listen, c.Gossip.Listen = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	return c
}

// adopt closes a server at the end of the test, and returns a client of it.
func adopt(t *testing.T, s *server.Server, err error) api {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return connect(t, "http://"+s.Addr())
}

// oneNode makes a test parallel, and gives it a node of its own.
func oneNode(t *testing.T, change ...func(*server.Config)) api {
	t.Helper()
	t.Parallel()
	return connect(t, testcluster.Start(t, 1, change...).URL(0))
}

func threeNodes(t *testing.T) (*testcluster.Cluster, []api) {
	t.Helper()
	t.Parallel()
	c := testcluster.Start(t, 3)
	return c, []api{connect(t, c.URL(0)), connect(t, c.URL(1)), connect(t, c.URL(2))}
}

// with returns a client that adds a header.
func (a api) with(name, value string) api {
	a.header = a.header.Clone()
	a.header.Add(name, value)
	return a
}

// open sends a request such as "GET /v1/kv/a", and leaves the answer unread.
func (a api) open(ctx context.Context, line string, body io.Reader) (*http.Response, error) {
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, a.url+target, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, a.header)
	request.Host = a.header.Get("Host")
	return a.client.Do(request)
}

type answer struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

// try may be called from any goroutine.
func (a api) try(ctx context.Context, line string, body io.Reader) (answer, error) {
	response, err := a.open(ctx, line, body)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && !a.foreign {
		err = conforms(response, content)
	}
	return answer{a.t, line, response.StatusCode, response.Header, string(content)}, err
}

func (a api) do(line string, body ...string) answer {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	got, err := a.try(ctx, line, strings.NewReader(strings.Join(body, "")))
	if err != nil {
		a.t.Fatalf("%.200s: %v", line, err)
	}
	return got
}

// later sends a request that may wait. Its answer has status 0 if it fails.
func (a api) later(ctx context.Context, line string, body ...string) <-chan answer {
	done := make(chan answer, 1)
	go func() {
		got, err := a.try(ctx, line, strings.NewReader(strings.Join(body, "")))
		if err != nil {
			got = answer{t: a.t, line: line, body: err.Error()}
		}
		done <- got
	}()
	return done
}

// is checks the status, and that the body contains each part.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%.200s: got %d %.500s; want %d", a.line, a.status, a.body, status)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Fatalf("%.200s: got %.900s; want it to contain %s", a.line, a.body, part)
		}
	}
	return a
}

// holds checks that the answer is exactly this value.
func (a answer) holds(value string) answer {
	a.t.Helper()
	a.is(http.StatusOK)
	if a.body != value {
		a.t.Fatalf("%.200s: got %.200q; want %.200q", a.line, a.body, value)
	}
	return a
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &value); err != nil {
		a.t.Fatalf("%.200s: %v in %.200s", a.line, err, a.body)
	}
	return value
}

// field returns a top-level field of the body, as JSON.
func (a answer) field(name string) string {
	a.t.Helper()
	return string(decode[map[string]json.RawMessage](a)[name])
}

func (a answer) revision() string { return a.field("revision") }

// metric returns the value of one series.
func (a api) metric(series string) float64 {
	a.t.Helper()
	for line := range strings.Lines(a.do("GET /metrics").is(200).body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil {
				a.t.Fatal(err)
			}
			return value
		}
	}
	a.t.Fatalf("there is no metric %s", series)
	return 0
}

func (a api) inUse(resource string) float64 {
	a.t.Helper()
	return a.metric(fmt.Sprintf("latchkey_http_in_use{resource=%q}", resource))
}

var eventually = testkit.Eventually

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v; want %v", what, got, want)
	}
}

// A journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) count(part string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), part)
}

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
