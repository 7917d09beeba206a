package clienttest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestOnlyConcurrentSmallCallsShareRequests(t *testing.T) {
	t.Parallel()
	var batches, plain atomic.Int64
	pass := relay(testcluster.Start(t, 1).URL(0))
	ctx, c := bounded(t), connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/batch" {
			batches.Add(1)
		} else {
			plain.Add(1)
		}
		pass(w, r)
	}))
	addConcurrently(t, c, "alone", 1, func(calls int64) bool { return calls < 20 })
	var callers sync.WaitGroup
	for i := range 10 {
		callers.Go(func() { testkit.Value(c.Put(ctx, "large", make([]byte, 64<<10))) })
		callers.Go(func() { testkit.Value(c.Lock(ctx, strconv.Itoa(i))) })
	}
	callers.Wait()
	equal(t, batches.Load(), 0)

	plain.Store(0)
	addConcurrently(t, c, "together", 64, func(calls int64) bool { return calls < 2000 })
	if requests := batches.Load() + plain.Load(); requests > 1000 {
		t.Errorf("2,000 calls took %d requests", requests)
	}
}

// stallingNode answers every read with the key's name, but keys that begin with
// "stuck" never, and those that begin with "bad" with a refusal.
func stallingNode(stuck *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer := func(target string) (status int, body string) {
			switch key := strings.TrimPrefix(target, "/v1/kv/"); {
			case strings.HasPrefix(key, "stuck"):
				stuck.Add(1)
				return 0, ""
			case strings.HasPrefix(key, "bad"):
				return 403, `{"code":"forbidden"}`
			default:
				return 200, key
			}
		}
		stalls := false
		if r.URL.Path != "/v1/batch" {
			status, body := answer(r.URL.Path)
			stalls = status == 0
			if !stalls {
				w.Header().Set("ETag", `"1"`)
				w.WriteHeader(status)
				fmt.Fprint(w, body)
			}
		}
		lines := bufio.NewScanner(strings.NewReader(string(testkit.Value(io.ReadAll(r.Body)))))
		for i := 0; lines.Scan(); i++ {
			status, body := answer(strings.Fields(lines.Text())[1])
			lines.Scan()
			if status != 0 {
				fmt.Fprintf(w, "%d %d %d 1 1\n%s\n", i, status, len(body), body)
				w.(http.Flusher).Flush()
			}
			stalls = stalls || status == 0
		}
		if stalls {
			<-r.Context().Done()
		}
	}
}

func TestNeighboursDoNotShareAFate(t *testing.T) {
	t.Parallel()
	var stuck atomic.Int64
	ctx, c := bounded(t), connect(t, mock(t, stallingNode(&stuck)))
	doomed, cancel := context.WithCancel(ctx)
	defer cancel()
	var stalled, others sync.WaitGroup
	for round := range 10 {
		for i := range 5 {
			stalled.Go(func() { wantError(t, errorOf(c.Get(doomed, "stuck")), context.Canceled) })
			others.Go(func() { wantError(t, errorOf(c.Get(ctx, "bad")), client.ErrForbidden) })
			others.Go(func() {
				key := fmt.Sprintf("key%d-%d", round, i)
				equal(t, string(testkit.Value(c.Get(ctx, key)).Value), key)
			})
		}
		others.Wait()
	}
	// Had any of those waited for a stalled request to time out, a stuck call would
	// have been sent twice.
	eventually(t, "every stuck call is sent", func() bool { return stuck.Load() >= 50 })
	equal(t, stuck.Load(), 50)
	cancel()
	stalled.Wait()
	equal(t, string(testkit.Value(c.Get(ctx, "after")).Value), "after")
}

func TestBrokenBatchesAreMadeGood(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	text := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for name, instead := range map[string]http.HandlerFunc{
		"no such route": http.NotFound,
		"no results":    swallow(node, text("")),
		"garbage":       swallow(node, text("<html>\n")),
		"stray index":   swallow(node, text("5000 200 0 1 1\n\n")),
		"torn result":   swallow(node, text("0 200 50 1 1\n{")),
	} {
		t.Run(name, func(t *testing.T) {
			var batches atomic.Int64
			c := connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/v1/batch" && batches.Add(1) <= 3 {
					instead(w, r)
				} else {
					relay(node)(w, r)
				}
			}))
			addConcurrently(t, c, name, 16, func(int64) bool { return batches.Load() <= 3 })
		})
	}
}
