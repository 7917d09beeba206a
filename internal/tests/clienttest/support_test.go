package clienttest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// patience bounds every wait of these tests.
const patience = 20 * time.Second

func connect(t *testing.T, endpoints ...string) *client.Client {
	return connectWith(t, client.Config{Endpoints: endpoints})
}

func connectWith(t *testing.T, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(cfg)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

var eventually = testkit.Eventually

// pull returns a function that gets a sequence's next value.
func pull[T any](t *testing.T, seq iter.Seq2[T, error]) func() (T, error) {
	next, stop := iter.Pull2(seq)
	t.Cleanup(stop)
	return func() (T, error) {
		value, err, ok := next()
		if !ok {
			err = io.EOF
		}
		return value, err
	}
}

// mock starts a node that is only a handler.
func mock(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s.URL
}

// hang says nothing until the client hangs up.
func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func refuse(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"code":%q,"detail":"as the test ordered"}`, code)
	}
}

// forward has a real node serve r, and returns its answer without passing it on.
func forward(to string, r *http.Request) (*http.Response, error) {
	req := testkit.Value(http.NewRequestWithContext(r.Context(), r.Method, to+r.RequestURI, r.Body))
	req.Header, req.ContentLength = r.Header, r.ContentLength
	return http.DefaultTransport.RoundTrip(req)
}

// relay is a handler that passes requests to a real node, and its answers back.
func relay(to string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		res, err := forward(to, r)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer res.Body.Close()
		for name, values := range res.Header {
			w.Header()[name] = values
		}
		w.WriteHeader(res.StatusCode)
		_, _ = io.Copy(w, res.Body)
	}
}

// swallow is a handler that has a real node serve requests, and then calls then
// in place of answering.
func swallow(to string, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if res, err := forward(to, r); err == nil {
			_, _ = io.Copy(io.Discard, res.Body)
			res.Body.Close()
		}
		then(w, r)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
