package limittest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

const probePause = 20 * time.Millisecond

// servesUntil probes all nodes until done is closed, and once more after that. It returns the longest probe.
func servesUntil(done <-chan struct{}, urls []string, limit time.Duration) (slowest time.Duration, err error) {
	for last := false; !last && err == nil; {
		select {
		case <-done:
			last = true
		case <-time.After(probePause):
		}
		var took time.Duration
		took, err = serves(urls, limit)
		slowest = max(slowest, took)
	}
	return slowest, err
}

// serves writes through each node, and finds that write in a list on the next, within the limit.
func serves(urls []string, limit time.Duration) (slowest time.Duration, err error) {
	for i, url := range urls {
		began, value, next := time.Now(), rand.Text(), (i+1)%len(urls)
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		var page []byte
		if _, err = insist(ctx, "PUT", url+"/v1/kv/probe", value); err == nil {
			page, err = insist(ctx, "GET", urls[next]+"/v1/kv?prefix=probe", "")
		}
		cancel()
		if err != nil {
			return limit, fmt.Errorf("the cluster does not serve within %v: %w", limit, err)
		}
		if !bytes.Contains(page, []byte(value)) {
			return 0, fmt.Errorf("node %d lacks what node %d has written: %s", next+1, i+1, page)
		}
		slowest = max(slowest, time.Since(began))
	}
	return slowest, nil
}

// agree compares the nodes' digests at the first one's revision.
func agree(urls []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	type state struct {
		Revision int64
		Digest   string
	}
	states, query := make([]state, len(urls)), ""
	for i, url := range urls {
		body, err := insist(ctx, "GET", url+"/v1/digest"+query, "")
		if err != nil {
			return err
		}
		if err := json.Unmarshal(body, &states[i]); err != nil || states[i].Digest == "" || states[i] != states[0] {
			return fmt.Errorf("the digests differ: node 1 has %v, and node %d %s", states[0], i+1, body)
		}
		query = fmt.Sprint("?revision=", states[0].Revision)
	}
	return nil
}

// insist repeats a request that was not applied, as a client does while a view changes.
func insist(ctx context.Context, method, url, body string) ([]byte, error) {
	for {
		status, answer, err := send(ctx, method, url, body, nil)
		switch {
		case err != nil || status < 300:
			return answer, err
		case status != http.StatusServiceUnavailable || ctx.Err() != nil:
			return nil, fmt.Errorf("%s %s: %s", method, url, answer)
		}
		time.Sleep(probePause)
	}
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}

func open(ctx context.Context, method, url, body string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	return web.Do(request)
}

func send(ctx context.Context, method, url, body string, header http.Header) (status int, answer []byte, err error) {
	response, err := open(ctx, method, url, body, header)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

func TestTheCheckerFindsEachFault(t *testing.T) {
	sound := testcluster.Start(t, 1).URL(0)
	target, err := url.Parse(sound)
	if err != nil {
		t.Fatal(err)
	}
	// check returns the verdict on a cluster whose second node is the first again, except on one route.
	check := func(limit time.Duration, route string, fault http.HandlerFunc) error {
		routes := http.NewServeMux()
		routes.Handle("/", httputil.NewSingleHostReverseProxy(target))
		routes.Handle(route, fault)
		faulty := httptest.NewServer(routes)
		defer faulty.Close()
		urls := []string{sound, faulty.URL}
		if _, err := serves(urls, limit); err != nil {
			return err
		}
		return agree(urls)
	}
	answers := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, strings.ReplaceAll(body, "REVISION", r.FormValue("revision")), status)
		}
	}
	if err := check(patience, "/unused", answers(500, "")); err != nil {
		t.Fatalf("a sound cluster: %v", err)
	}
	const brief = 100 * time.Millisecond
	for _, c := range []struct {
		got  error
		want string
	}{
		{check(brief, "PUT /v1/kv/probe", answers(503, "")), "does not serve"},
		{check(brief, "GET /v1/kv", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "does not serve"},
		{check(patience, "PUT /v1/kv/probe", answers(200, "")), "node 1 lacks"},
		{check(patience, "GET /v1/digest", answers(200, `{"revision":REVISION,"digest":"other"}`)), "digests differ"},
	} {
		if c.got == nil || !strings.Contains(c.got.Error(), c.want) {
			t.Errorf("got the verdict %v; want %q", c.got, c.want)
		}
	}
}

func TestOnlyARefusalThatTheDataExplainsIsNoFault(t *testing.T) {
	for _, c := range []struct {
		code         string
		heavy, fault bool
	}{
		{"lock_held", false, false}, {"too_large", true, false},
		{"too_large", false, true}, {"bad_request", true, true}, {"outcome_unknown", true, true}, {"", true, true},
	} {
		u := &user{heavy: c.heavy}
		if u.refused("a request", c.code, ""); (u.fault != nil) != c.fault {
			t.Errorf("%+v: got %v", c, u.fault)
		}
	}
}
