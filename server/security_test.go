package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/server"
)

const (
	rootToken   = "root-0123456789abcdef"
	appToken    = "app-0123456789abcdef"
	webToken    = "web-0123456789abcdef"
	readerToken = "reader-0123456789abcdef"
	secret      = "secret-0123456789abcdef"
)

func withTokens(c *server.Config) {
	c.Cluster.Secrets = []string{secret}
	c.Auth.Credentials = []server.Credential{
		{Token: rootToken, Grants: []server.Grant{{}}}, {Token: readerToken, Grants: []server.Grant{{ReadOnly: true}}},
		{Token: appToken, Grants: []server.Grant{{Prefix: "app/"}}}, {Token: webToken, Grants: []server.Grant{{Prefix: "web/"}}},
	}
}

func (a api) as(token string) api { return a.with("Authorization", "Bearer "+token) }

func TestEveryRouteButTheProbesAndTheConsoleNeedsAToken(t *testing.T) {
	t.Parallel()
	config, log := localConfig(t), new(journal)
	withTokens(&config)
	s, err := server.Start(config, log.logger())
	a := adopt(t, s, err)
	for _, route := range s.Routes() {
		line := route.Method + " " + strings.NewReplacer("*name", "a", ":id", "1", ":file", "main.js").Replace(route.Path)
		if route.Path == "/healthz" || route.Path == "/readyz" || route.Path == "/" || route.Path == "/console/:file" {
			eventually(t, line+" succeeds", func() bool { return a.do(line).status == 200 })
			continue
		}
		for _, stranger := range []api{a, a.as(""), a.as(rootToken + "x"), a.as(rootToken[:16]), a.as(secret), a.with("Authorization", rootToken)} {
			if got := stranger.do(line).is(401); got.header.Get("WWW-Authenticate") == "" || strings.Contains(got.body, "0123456789") {
				t.Fatalf("%s: %v %s", line, got.header, got.body)
			}
		}
	}
	a.with("Authorization", "bearer "+rootToken).do("PUT /v1/kv/a", "1").is(201)
	a.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+rootToken))).do("GET /v1/kv/a").holds("1")
	a.as(rootToken).with("Host", "any.example").do("GET /v1/kv/a").holds("1")

	reload(t, s, tokenList(appToken, readerToken)+"cluster: {secrets: ["+secret+"2]}")
	eventually(t, "the change is logged", func() bool { return log.count("cluster.secrets waits for a restart") == 1 })
	shown := a.as(appToken).do("GET /v1/status").is(200).body + a.as(readerToken).do("GET /metrics").is(200).body
	if log.count("0123456789abcdef") > 0 || strings.Contains(shown, "0123456789abcdef") {
		t.Fatal("a credential is shown")
	}
}

func TestATokenReachesOnlyItsPrefix(t *testing.T) {
	open := oneNode(t, withTokens)
	root, app := open.as(rootToken), open.as(appToken)
	token := root.do("POST /v1/locks/web/l").is(200).field("token")
	revision := root.do("PUT /v1/kv/web/a", "1").revision()
	for _, line := range []string{
		"GET /v1/kv/web/a", "HEAD /v1/kv/web/a", "PUT /v1/kv/app", "DELETE /v1/kv/web/a", "POST /v1/kv/web/a?add=1",
		"GET /v1/kv", "GET /v1/kv?prefix=app", "DELETE /v1/kv?prefix=a", "GET /v1/watch?prefix=", "GET /v1/watch?key=web/a",
		"POST /v1/locks/web/m", "PUT /v1/locks/web/l?token=" + token, "DELETE /v1/locks/web/l?token=" + token, "GET /v1/locks/web/l", "GET /v1/locks",
		"PUT /v1/kv/app/a?lock=web/l&token=" + token, "GET /v1/backup", "GET /v1/digest", "POST /v1/trace", "GET /v1/trace/x", "PUT /v1/members/2", "DELETE /v1/members/1",
	} {
		app.do(line).is(403)
	}
	for _, txn := range []string{
		`{"if":[{"key":"web/a","value":"1"}]}`, `{"then":[{"op":"get","key":"web/a"}]}`, `{"else":[{"op":"delete","key":"web/a"}]}`,
	} {
		app.do("POST /v1/txn", txn).is(403, "forbidden")
	}
	app.do("POST /v1/txn?lock=web/l&token="+token, "{}").is(403)
	equal(t, "the store's revision", root.do("GET /v1/kv").revision(), revision)

	r := app.batch(frame("GET /v1/kv/web/a", ""), frame("PUT /v1/kv/app/../web/a", "2"))
	r[0].is(403)
	r[1].is(201)
	app.do("GET /v1/kv?prefix=app/&after=a").is(200, `"items":[{"key":"app/../web/a"`)
	app.do("POST /v1/locks/app/l").is(200)
	app.watch("prefix=app/")
	root.do("GET /v1/kv/web/a").holds("1")
}

func TestAReadOnlyTokenWritesNothing(t *testing.T) {
	open := oneNode(t, withTokens)
	reader, revision := open.as(readerToken), open.as(rootToken).do("PUT /v1/kv/a", "1").revision()
	for _, line := range []string{"PUT /v1/kv/a", "DELETE /v1/kv/a", "POST /v1/kv/a?add=1", "DELETE /v1/kv?prefix=a", "POST /v1/locks/l", "PUT /v1/locks/l?token=1"} {
		reader.do(line).is(403, "read-only")
		reader.batch(frame(line, ""))[0].is(403)
	}
	reader.do("GET /v1/backup").is(403)
	reader.do("POST /v1/txn", `{"else":[{"op":"delete","key":"a"}]}`).is(403)
	reader.with("Idempotency-Key", "k").do("POST /v1/txn", `{"then":[{"op":"get","key":"a"}]}`).is(200, `"value":"1"`)
	equal(t, "the store's revision", reader.do("GET /v1/kv").revision(), revision)
}

func TestOnlyAnUnlimitedTokenSeesTheDigest(t *testing.T) {
	a := oneNode(t, withTokens)
	for token, sees := range map[string]bool{rootToken: true, appToken: false, readerToken: false} {
		equal(t, token+" sees the digest", a.as(token).do("GET /v1/status").is(200).field("digest") != "", sees)
	}
}

func TestEachNameHasItsOwnIdempotencyKeys(t *testing.T) {
	keyed := oneNode(t, withTokens).with("Idempotency-Key", "shared")
	keyed.as(webToken).do("POST /v1/kv/web/n?add=1").is(200)
	keyed.as(appToken).do("POST /v1/kv/web/n?add=1").is(403)
	keyed.as(appToken).do("POST /v1/kv/app/n?add=2").is(200, `"value":"2"`)
	keyed.as(webToken).do("POST /v1/kv/web/n?add=1").is(200, `"value":"1"`)
}

func TestAnotherSitesPageCannotUseAnOpenNode(t *testing.T) {
	a := oneNode(t, func(c *server.Config) { c.HTTP.Hosts = []string{"Kv.Example"} })
	a.do("PUT /v1/kv/a", "1")
	for _, page := range []api{
		a.with("Sec-Fetch-Site", "cross-site"), a.with("Sec-Fetch-Site", "same-site"),
		a.with("Origin", "http://other.example"), a.with("Origin", "null"),
		a.with("Host", "rebound.example:7001").with("Sec-Fetch-Site", "same-origin"), a.with("Host", "localhost.rebound.example"),
	} {
		for _, line := range []string{"GET /v1/kv/a", "POST /v1/kv/a?add=1", "POST /v1/batch", "GET /v1/watch?prefix=", "GET /v1/backup", "GET /v1/status"} {
			equal(t, "CORS", page.do(line).is(403, "forbidden").header.Get("Access-Control-Allow-Origin"), "")
		}
		page.do("GET /healthz").is(200)
	}
	for _, friend := range []api{
		a.with("Sec-Fetch-Site", "same-origin"), a.with("Sec-Fetch-Site", "none"), a.with("Origin", a.url),
		a.with("Host", "LOCALHOST:7001"), a.with("Host", "[::1]:7001"), a.with("Host", "[::1]"), a.with("Host", "kv.example.:80"),
	} {
		friend.do("GET /v1/kv/a").holds("1")
	}
}

// issue writes a new self-signed certificate, and returns a client that trusts only it.
func issue(t *testing.T, certFile, keyFile string) *http.Client {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	encoded, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	roots.AppendCertsFromPEM(encoded)
	save(t, certFile, string(encoded))
	save(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}}
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	config, dir, log := localConfig(t), t.TempDir(), new(journal)
	files := &config.HTTP.TLS
	files.CertFile, files.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	client := issue(t, files.CertFile, files.KeyFile)
	s, err := server.Start(config, log.logger())
	a := adopt(t, s, err)
	a.url, a.client = "https://"+s.Addr(), client
	w := a.watch("key=a")
	a.batch(frame("PUT /v1/kv/a", "1"))[0].is(201)
	w.event()

	save(t, files.KeyFile, "half a key")
	eventually(t, "the bad key is logged", func() bool { return log.count("old certificate stays") > 0 })
	a.do("GET /v1/kv/a").holds("1")
	a.client = issue(t, files.CertFile, files.KeyFile)
	eventually(t, "the new one is in use", func() bool { return log.count("new certificate") > 0 })
	w.expect(a.do("DELETE /v1/kv/a").is(200).revision(), `{"type":"delete","key":"a"}`)
}
