//go:build linux

package conformance

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
)

// secrets makes one request about the Secrets of the default namespace, and decodes its answer.
func (k kubernetes) secrets(method, query string, request, answer any) {
	k.t.Helper()
	body, err := json.Marshal(request)
	must(k.t, err)
	r, err := http.NewRequestWithContext(bounded(k.t), method, "https://"+k.addr+"/api/v1/namespaces/default/secrets"+query, bytes.NewReader(body))
	must(k.t, err)
	r.Header.Set("Authorization", "Bearer secret")
	r.Close = true
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableCompression: true}).RoundTrip(r)
	must(k.t, err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		text, _ := io.ReadAll(response.Body)
		k.t.Fatalf("%s of secrets: %s: %s", method, response.Status, text)
	}
	must(k.t, json.NewDecoder(response.Body).Decode(answer))
}

// An API server that starts reads all Secrets in one page, which here is more than a node's memory for answers.
func TestKubernetesRestartsOnLargeSecrets(t *testing.T) {
	type secret struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		Data map[string][]byte `json:"data"`
	}
	const count, size = 140, 1_000_000
	secretOf := func(i int) (s secret) {
		s.Metadata.Name, s.Data = fmt.Sprintf("s%03d", i), map[string][]byte{"value": make([]byte, size)}
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(s.Data["value"]) // It never fails.
		return s
	}
	k, c := newKubernetes(t), startCluster(t)
	first := k.serve(c.addrs("http://"))
	prints(t, "default", k.kubectl("get", "namespace", "default")...)
	for i := range count {
		k.secrets(http.MethodPost, "", secretOf(i), new(struct{}))
	}
	first.kill()

	k.serve(c.addrs("http://"))
	var cached struct{ Items []secret }
	k.secrets(http.MethodGet, "?resourceVersion=0", nil, &cached)
	if len(cached.Items) != count {
		t.Fatalf("the API server has %d Secrets, want %d", len(cached.Items), count)
	}
	for i, got := range cached.Items {
		if want := secretOf(i); got.Metadata != want.Metadata || !bytes.Equal(got.Data["value"], want.Data["value"]) {
			t.Fatalf("%s has come back changed, or out of its place", got.Metadata.Name)
		}
	}
}
