package system

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// maxIdleConns is above any workload's callers, so each keeps its connection.
const maxIdleConns = 2048

// HTTP calls one node with net/http: HTTP/1.1, keep-alive, one request for each operation.
type HTTP struct {
	unable
	url, authorization string
	client             *http.Client
}

func newHTTP(url, token string, trust *tls.Config) *HTTP {
	transport := &http.Transport{MaxIdleConnsPerHost: maxIdleConns, DisableCompression: true, TLSClientConfig: trust}
	h := &HTTP{url: url, client: &http.Client{Transport: transport}}
	if token != "" {
		h.authorization = "Bearer " + token
	}
	return h
}

func (h *HTTP) close() { h.client.CloseIdleConnections() }

// Open returns the body of a successful answer, which the caller closes.
func (h *HTTP) Open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if h.authorization != "" {
		request.Header.Set("Authorization", h.authorization)
	}
	response, err := h.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		problem, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(problem))
	}
	return response.Body, nil
}

// Call returns the whole of a successful answer.
func (h *HTTP) Call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	answer, err := h.Open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	return io.ReadAll(answer)
}

// Decode makes a request without a body, and returns its JSON answer.
func Decode[T any](ctx context.Context, h *HTTP, method, path string) (decoded T, err error) {
	answer, err := h.Call(ctx, method, path, nil)
	if err == nil {
		err = json.Unmarshal(answer, &decoded)
	}
	return decoded, err
}

// The benchmark's keys and lock names need no escaping.

func (h *HTTP) Put(ctx context.Context, key string, value []byte) error {
	_, err := h.Call(ctx, http.MethodPut, "/v1/kv/"+key, value)
	return err
}

func (h *HTTP) Get(ctx context.Context, key string) ([]byte, error) {
	return h.Call(ctx, http.MethodGet, "/v1/kv/"+key, nil)
}

func (h *HTTP) Increment(ctx context.Context, key string) error {
	_, err := h.Call(ctx, http.MethodPost, "/v1/kv/"+key+"?add=1", nil)
	return err
}

func (h *HTTP) WithLock(ctx context.Context, name string, held func(token uint64)) error {
	grant, err := Decode[struct{ Token uint64 }](ctx, h, http.MethodPost, "/v1/locks/"+name+"?ttl=10m&wait=10m")
	if err != nil {
		return err
	}
	held(grant.Token)
	_, err = h.Call(ctx, http.MethodDelete, "/v1/locks/"+name+"?token="+strconv.FormatUint(grant.Token, 10), nil)
	return err
}
