package console_test

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

var apiClient = &http.Client{Timeout: 3 * patience, Transport: &http.Transport{
	TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // It calls only the test's own nodes.
}}

// An api is a node's URL, for acting behind the page's back.
type api string

func (a api) try(line, body string) (int, string, error) { return a.send(line, body, rand.Text()) }

func (a api) send(line, body, idempotencyKey string) (int, string, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, string(a)+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	if method != http.MethodGet {
		request.Header.Set("Idempotency-Key", idempotencyKey)
	}
	request.SetBasicAuth("", adminToken)
	response, err := apiClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, string(answer), err
}

// do outlasts the elections that a busy machine causes.
func (a api) do(t testing.TB, line, body string) string {
	t.Helper()
	key, deadline := rand.Text(), time.Now().Add(patience)
	status, answer, err := a.send(line, body, key)
	for (status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout) && time.Now().Before(deadline) {
		status, answer, err = a.send(line, body, key)
	}
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s: %d %s %v", line, status, answer, err)
	}
	return answer
}

func (a api) holds(t testing.TB, escapedKey, want string) {
	t.Helper()
	if got := a.do(t, "GET /v1/kv/"+escapedKey, ""); got != want {
		t.Fatalf("%s holds %.80q; want %.80q", escapedKey, got, want)
	}
}

// item is what a list tells of a key.
type item struct {
	Version int
	TTL     float64
	Lease   string
}

func (a api) item(t testing.TB, escapedKey string) item {
	t.Helper()
	var list struct{ Items []item }
	if err := json.Unmarshal([]byte(a.do(t, "GET /v1/kv?values=false&limit=1&prefix="+escapedKey, "")), &list); err != nil || len(list.Items) == 0 {
		t.Fatalf("%s is not listed: %v", escapedKey, err)
	}
	return list.Items[0]
}

func (a api) expires(t testing.TB, escapedKey string, want time.Duration) {
	t.Helper()
	if got := a.item(t, escapedKey).TTL; got != want.Seconds() {
		t.Fatalf("%s has a TTL of %v s; want %v", escapedKey, got, want)
	}
}
