package clienttest

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// addConcurrently has callers add one to a counter until more returns false, and
// checks that it ends at the number of calls.
func addConcurrently(t *testing.T, c *client.Client, key string, callers int, more func(calls int64) bool) {
	ctx := bounded(t)
	var calls atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for again := true; again; again = more(calls.Add(1)) {
				if _, err := c.Add(ctx, key, 1); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	if item, err := c.Get(ctx, key); string(item.Value) != strconv.FormatInt(calls.Load(), 10) {
		t.Errorf("after %d calls the counter is %q (%v)", calls.Load(), item.Value, err)
	}
}

func TestLostAnswerIsNotAppliedTwice(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	for name, instead := range map[string]http.HandlerFunc{
		"hangs up":    hangUp,
		"freezes":     hang,
		"cannot tell": refuse(504, "outcome_unknown"),
		"is a proxy":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) },
	} {
		t.Run(name, func(t *testing.T) {
			addConcurrently(t, connect(t, mock(t, swallow(node, instead)), node), name, 20, func(int64) bool { return false })
		})
	}
}

func TestFailoverUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	c := connect(t, cluster.Endpoints()...)
	var progress atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		addConcurrently(t, c, "n", 16, func(int64) bool { progress.Add(1); return !stop.Load() })
	})
	defer load.Wait()
	defer stop.Store(true)
	advance := func() {
		goal := progress.Load() + 200
		eventually(t, "more calls succeed", func() bool { return progress.Load() > goal })
	}
	for i := range 2 {
		advance()
		cluster.Stop(i)
		advance()
		cluster.Restart(i)
		cluster.WaitReady()
	}
}

func TestOutcomeOfAFailedWrite(t *testing.T) {
	t.Parallel()
	notApplied, down := refuse(503, "not_applied"), "http://"+testcluster.FreeAddr(t)
	for name, tc := range map[string]struct {
		first, later http.HandlerFunc
		want, not    error
	}{
		"refused":               {notApplied, notApplied, client.ErrNotApplied, client.ErrOutcomeUnknown},
		"overloaded":            {notApplied, refuse(429, "overloaded"), client.ErrNotApplied, client.ErrOutcomeUnknown},
		"unknown, then refused": {refuse(504, "outcome_unknown"), notApplied, client.ErrOutcomeUnknown, client.ErrNotApplied},
		"cut off, then refused": {hangUp, notApplied, client.ErrOutcomeUnknown, client.ErrNotApplied},
		"cut off, then full":    {hangUp, refuse(507, "no_space"), client.ErrOutcomeUnknown, client.ErrNotApplied},
		"cut off, then decided": {hangUp, refuse(412, "condition_failed"), client.ErrConditionFailed, client.ErrOutcomeUnknown},
		"silent":                {hang, hang, client.ErrOutcomeUnknown, client.ErrNotApplied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var deletes atomic.Int32
			node := mock(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodGet:
					refuse(404, "not_found")(w, r)
				case deletes.Add(1) == 1:
					tc.first(w, r)
				default:
					tc.later(w, r)
				}
			})
			c := connectWith(t, client.Config{Endpoints: []string{down, node}, Timeout: time.Second})
			// On a reused connection net/http likes to repeat requests by itself.
			wantError(t, errorOf(c.Get(t.Context(), "a")), client.ErrNotFound)
			_, err := c.Delete(t.Context(), "a")
			if !errors.Is(err, tc.want) || errors.Is(err, tc.not) {
				t.Fatalf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestNobodyListening(t *testing.T) {
	t.Parallel()
	c := connectWith(t, client.Config{Endpoints: []string{testcluster.FreeAddr(t)}, Timeout: time.Hour})
	wantError(t, errorOf(c.Put(t.Context(), "a", nil)), client.ErrNotApplied)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Put(ctx, "a", nil)
	wantError(t, err, client.ErrNotApplied)
	wantError(t, err, context.Canceled)
}

func TestPatienceGrowsOnASlowLink(t *testing.T) {
	t.Parallel()
	slow := func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(1200 * time.Millisecond):
			w.Header().Set("ETag", `"7"`)
		case <-r.Context().Done():
		}
	}
	equal(t, testkit.Value(connect(t, mock(t, slow), mock(t, slow)).Put(bounded(t), "a", nil)), 7)
}

func TestAnotherWebServerIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, handler := range []http.HandlerFunc{http.NotFound, func(http.ResponseWriter, *http.Request) {}} {
		c := connect(t, mock(t, handler))
		for _, err := range []error{errorOf(c.Get(t.Context(), "a")), errorOf(c.Put(t.Context(), "a", nil))} {
			if err == nil || errors.Is(err, client.ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
	}
}

// An errgroup cancels its context with a sibling's error.
func TestTheContextsCauseIsNotTheOutcome(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	c := connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		cancel(client.ErrNotApplied)
		hang(w, r)
	}))
	_, err := c.Put(ctx, "a", nil)
	wantError(t, err, client.ErrOutcomeUnknown)
	equal(t, errors.Is(err, client.ErrNotApplied), false)
}

func TestARosterChangeRefusedOnItsRepeatMayYetSucceed(t *testing.T) {
	t.Parallel()
	ctx, refusing := bounded(t), mock(t, refuse(409, "membership_refused"))
	wantError(t, errorOf(connect(t, mock(t, hangUp), refusing).AddMember(ctx, 4)), client.ErrOutcomeUnknown)
	wantError(t, errorOf(connect(t, mock(t, hangUp), refusing).RemoveMember(ctx, 4)), client.ErrOutcomeUnknown)
	wantError(t, errorOf(connect(t, refusing).AddMember(ctx, 4)), client.ErrMembershipRefused)
}
