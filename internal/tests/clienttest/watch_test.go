package clienttest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func describe(e client.Event) string {
	var words []string
	if e.Initial {
		words = append(words, "initial")
	}
	for _, c := range e.Changes {
		if c.Deleted {
			words = append(words, "-"+c.Key)
		} else {
			words = append(words, c.Key+"="+string(c.Value))
		}
	}
	return strings.Join(words, " ")
}

func TestWatchRidesThroughFailovers(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	ctx, writer, watcher := bounded(t), connect(t, cluster.URL(2)), connect(t, cluster.Endpoints()...)
	start := testkit.Value(writer.Put(ctx, "w/a", []byte("\xff")))
	next := pull(t, watcher.WatchPrefix(ctx, "w/", client.Initial()))
	equal(t, describe(testkit.Value(next())), "initial w/a=\xff")

	sum := 0
	for i := range 2 {
		testkit.Value(writer.Add(ctx, "w/n", 1))
		cluster.Stop(i)
		testkit.Value(writer.Put(ctx, "elsewhere", nil))
		testkit.Value(writer.Add(ctx, "w/n", 1))
		for range 2 {
			sum++
			equal(t, describe(testkit.Value(next())), "w/n="+strconv.Itoa(sum))
		}
		cluster.Restart(i)
		cluster.WaitReady()
	}
	testkit.Value(writer.DeletePrefix(ctx, "w/"))
	equal(t, describe(testkit.Value(next())), "-w/a -w/n")
	equal(t, describe(testkit.Value(pull(t, watcher.Watch(ctx, "w/n", client.After(start)))())), "w/n=1")
	wantError(t, errorOf(pull(t, watcher.Watch(ctx, "w/n", client.After(1<<50)))()), client.ErrHistoryGone)

	watcher.Close()
	wantError(t, errorOf(next()), client.ErrClosed)
	wantError(t, errorOf(next()), io.EOF)
}

func TestWatchResumesWhereItBroke(t *testing.T) {
	t.Parallel()
	put := func(key string) string {
		return `data: {"changes":[{"type":"put","key":"` + key + `","value":"v"}]}` + "\n"
	}
	script := []struct {
		query, stream string
		then          http.HandlerFunc
	}{
		{"initial=true", put("deleted-meanwhile") + "\n", hangUp},
		{"initial=true", put("a") + "\n" + put("b") + "\nid: 10\n\nid: 11\n" + put("c") + "\nid: 12\n" + put("torn"), hangUp},
		{"after=11", "id: 11\n\n: a comment\n\nid: 12\n" + put("d") + "\nid: 20\n\n", hang},
		{"after=20", "id: 20\n\nevent: error\ndata: {\"code\":\"not_applied\"}\n\n", hang},
		{"after=20", "", refuse(410, "history_gone")},
		{"after=20", "id: 20\n\nid: 21\n" + put("e") + "\n", hang},
	}
	var mu sync.Mutex
	node := func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		step := script[0]
		script = script[1:]
		mu.Unlock()
		if r.URL.RawQuery != "prefix=&"+step.query {
			t.Errorf("asked for %s, want %s", r.URL.RawQuery, step.query)
		}
		if step.stream != "" {
			fmt.Fprint(w, step.stream)
			w.(http.Flusher).Flush()
		}
		step.then(w, r)
	}
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	next := pull(t, connect(t, mock(t, node), mock(t, node)).WatchPrefix(ctx, "", client.Initial()))
	for _, want := range []string{"initial a=v b=v", "c=v", "d=v", "e=v"} {
		equal(t, describe(testkit.Value(next())), want)
	}
	cancel()
	wantError(t, errorOf(next()), context.Canceled)
}

func TestWatchWithoutANodeSaysSo(t *testing.T) {
	t.Parallel()
	for _, node := range []http.HandlerFunc{refuse(503, "not_applied"), func(http.ResponseWriter, *http.Request) {}} {
		c := connectWith(t, client.Config{Endpoints: []string{mock(t, node)}, Timeout: 200 * time.Millisecond})
		wantError(t, errorOf(pull(t, c.Watch(t.Context(), "a"))()), client.ErrNotApplied)
	}
}

func TestAWatchWhoseStreamsKeepEndingInARefusalFails(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]error{"history_gone": client.ErrHistoryGone, "too_large": client.ErrTooLarge, "internal": client.ErrNotApplied} {
		node := func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "id: 7\n\nevent: error\ndata: {\"code\":%q}\n\n", code)
		}
		c := connectWith(t, client.Config{Endpoints: []string{mock(t, node), mock(t, node)}, Timeout: 200 * time.Millisecond})
		err := errorOf(pull(t, c.Watch(bounded(t), "a", client.After(7)))())
		wantError(t, err, want)
		equal(t, errors.Is(err, context.DeadlineExceeded), false)
	}
}
