//go:build linux

package faulttest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// answerTimeout is a little more than a running node may take to answer.
const answerTimeout = 6 * time.Second

// A request is sent as curl would send it. Unlike the Go client it hides no
// failure, so the tests see which node said what.
type request struct {
	method, path, body string
	idempotencyKey     string
	timeout            time.Duration
}

type answer struct {
	// status is 0 if err is set.
	status int
	body   string
	err    error
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 10 * time.Second}}

// send makes one attempt.
func (r request) send(n *node) answer {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(r.timeout, answerTimeout))
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, n.URL()+r.path, strings.NewReader(r.body))
	if err != nil {
		return answer{err: err}
	}
	if r.idempotencyKey != "" {
		out.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	in, err := web.Do(out)
	if err != nil {
		return answer{err: err}
	}
	defer in.Body.Close()
	body, err := io.ReadAll(in.Body)
	if err != nil {
		return answer{err: err}
	}
	return answer{status: in.StatusCode, body: string(body)}
}

// settle repeats a request on each of the nodes in turn until it is decided, or
// patience runs out. A write goes under one idempotency key.
func (r request) settle(nodes ...*node) (a answer) {
	if r.method != "GET" {
		r.idempotencyKey = rand.Text()
	}
	for i, deadline := 0, time.Now().Add(patience); time.Now().Before(deadline); i++ {
		a = r.send(nodes[i%len(nodes)])
		if a.decided() {
			break
		}
		time.Sleep(pace)
	}
	return a
}

func (a answer) ok() bool { return a.status/100 == 2 }

// notApplied reports a promise that the attempt has had no effect, and never will.
func (a answer) notApplied() bool {
	return a.status == http.StatusServiceUnavailable || a.status == http.StatusTooManyRequests || errors.Is(a.err, syscall.ECONNREFUSED)
}

func (a answer) decided() bool {
	return a.err == nil && !a.notApplied() && a.status != http.StatusGatewayTimeout
}

func (a answer) String() string {
	if a.err != nil {
		return a.err.Error()
	}
	return fmt.Sprintf("%d %s", a.status, a.body)
}

// fields are those of the API's JSON answers that the tests read.
type fields struct {
	Revision, Token uint64
	Succeeded       bool
	Code            string
	Items           []struct {
		Key, Value string
		Revision   uint64
	}
}

// json leaves the fields zero if the body is not JSON, which no check accepts.
func (a answer) json() (f fields) {
	_ = json.Unmarshal([]byte(a.body), &f)
	return f
}

func (a answer) revision() uint64 { return a.json().Revision }
