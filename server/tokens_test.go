package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/server"
)

// A watched node follows a config file, and starts with one that is given.
type watched struct {
	api
	log  *journal
	path string
	// hangUp does what SIGHUP does.
	hangUp func()
}

func startWatched(t *testing.T, content string) watched {
	t.Helper()
	w := watched{log: new(journal), path: save(t, filepath.Join(t.TempDir(), "c.yaml"), content)}
	flags := flagsOf(t, "--node.data_dir="+t.TempDir(), "--http.listen=127.0.0.1:0", "--peer.listen=127.0.0.1:0", "--gossip.listen=127.0.0.1:0")
	config, err := server.LoadConfig(w.path, flags)
	must(t, err)
	s, err := server.Start(config, w.log.logger())
	w.api = adopt(t, s, err)
	s.WatchConfig(w.path, flags)
	w.hangUp = func() { s.ReloadFile(w.path, flags) }
	eventually(t, "the node serves", func() bool { return w.do("GET /readyz").status == 200 })
	return w
}

func (w watched) logs(part string) {
	w.t.Helper()
	eventually(w.t, "the log has "+part, func() bool { return w.log.count(part) > 0 })
}

// saveTokens returns once the node has taken them up.
func (w watched) saveTokens(entries ...string) {
	w.t.Helper()
	before := w.log.count("changed tokens")
	replace(w.t, w.path, tokenList(entries...))
	eventually(w.t, "the tokens change", func() bool { return w.log.count("changed tokens") > before })
}

func tokenList(entries ...string) string {
	return "auth: {tokens: [" + strings.Join(entries, ", ") + "]}\n"
}

const rootEntry = "{name: root, token: " + rootToken + "}"

func appEntry(fields string) string { return "{name: app, token: " + appToken + ", " + fields + "}" }

func TestATokenMayHaveSeveralGrants(t *testing.T) {
	t.Parallel()
	w := startWatched(t, tokenList(rootEntry, appEntry("grants: [{prefix: shared/, read_only: true}, {prefix: app/}]")))
	app, token := w.as(appToken), w.as(rootToken).do("POST /v1/locks/shared/l").is(200).field("token")
	for line, status := range map[string]int{
		"PUT /v1/kv/app/a": 201, "GET /v1/kv/shared/a": 404, "GET /v1/kv?prefix=shared/": 200, "GET /v1/locks/shared/l": 200,
		"PUT /v1/kv/app/b?lock=shared/l&token=" + token: 201, "PUT /v1/kv/app/c?ttl=lock&lock=shared/l&token=" + token: 403,
		"PUT /v1/kv/shared/a": 403, "DELETE /v1/kv?prefix=shared/": 403, "DELETE /v1/locks/shared/l?token=" + token: 403,
		"GET /v1/kv/web/a": 403, "GET /v1/kv": 403, "GET /v1/backup": 403,
	} {
		app.do(line).is(status)
	}
	app.do("POST /v1/txn", `{"then":[{"op":"put","key":"app/a","value":""}],"else":[{"op":"delete","key":"shared/a"}]}`).is(403, "only read")
	for range 2 { // The receipt belongs to the key that is written, which is not the first.
		app.with("Idempotency-Key", "k").do("POST /v1/txn", `{"then":[{"op":"get","key":"shared/a"},{"op":"add","key":"app/n","by":1}]}`).is(200)
	}
	app.do("GET /v1/kv/app/n").holds("1")
	equal(t, "the tokens' digest", app.do("GET /v1/status").is(200, `"name":"app"`, `{"prefix":"app/","read_only":false}`).field("tokens_digest"), "")
}

func TestEditingGrantsLetsNoRetryApplyTwice(t *testing.T) {
	t.Parallel()
	w := startWatched(t, tokenList(rootEntry, appEntry("prefix: app/")))
	add := func(token, key string) string {
		return w.as(token).with("Idempotency-Key", key).do("POST /v1/kv/app/x/n?add=1").is(200).field("value")
	}
	equal(t, "the first attempt", add(appToken, "k"), `"1"`)
	for _, grants := range []string{"grants: [{prefix: a/}, {prefix: app/x}, {prefix: app/}]", "prefix: app/x/", "prefix: ''"} {
		w.saveTokens(rootEntry, appEntry(grants))
		equal(t, "a retry with "+grants, add(appToken, "k"), `"1"`)
	}
}

func TestATokenWithoutANameMayChangeBetweenTwoAttempts(t *testing.T) {
	t.Parallel()
	entry := func(prefix string) string { return fmt.Sprintf("{token: %s, prefix: %q}", appToken, prefix) }
	w := startWatched(t, tokenList(entry("ap")))
	attempt := func() string {
		return w.as(appToken).with("Idempotency-Key", "add").do("POST /v1/kv/app/n?add=1").is(200).field("value") +
			w.as(appToken).with("Idempotency-Key", "lock").do("POST /v1/locks/app/l?limit=2").is(200).field("token")
	}
	first := attempt()
	for _, prefix := range []string{"app/", ""} {
		w.saveTokens(entry(prefix))
		equal(t, "the retries with the prefix "+prefix, attempt(), first)
	}
}

func TestARevokedTokenLosesItsWatchesAndWaits(t *testing.T) {
	t.Parallel()
	file := save(t, filepath.Join(t.TempDir(), "app.txt"), "\uFEFF"+appToken+"\r\n\r\n")
	w := startWatched(t, tokenList(rootEntry, "{name: app, token_file: "+file+"}"))
	root, app := w.as(rootToken), w.as(appToken)
	root.do("POST /v1/locks/l?ttl=1m").is(200)
	kept, lost, wait := root.watch("key=a"), app.watch("key=a"), app.later(t.Context(), "POST /v1/locks/l?wait=1m")
	eventually(t, "the token waits", func() bool { return root.do("GET /v1/locks/l").field("waiters") != "[]" })

	save(t, file, "short")
	lost.expectFailure("unauthorized")
	(<-wait).is(401, "revoked")
	app.do("GET /v1/kv/a").is(401)
	w.logs("shorter than 16")
	save(t, file, webToken)
	w.as(webToken).comesTo("GET /v1/kv/a", 404)
	kept.expect(w.as(webToken).do("PUT /v1/kv/a", "1").is(201).revision(), `{"type":"put","key":"a","value":"1"}`)
	eventually(t, "nothing is left of it", func() bool {
		return root.do("GET /v1/locks/l").field("waiters") == "[]" && root.do("GET /v1/status").field("problems") == "[]"
	})
}

func TestAReloadClosesAnOpenAPIButNeverOpensOne(t *testing.T) {
	t.Parallel()
	w := startWatched(t, "")
	stranger := w.watch("key=a")
	w.saveTokens(rootEntry)
	stranger.expectFailure("unauthorized")
	save(t, w.path, "storage: {quota: 1GiB}")
	w.logs("waits for a restart")
	w.do("GET /v1/kv/a").is(401)
	status := w.as(rootToken).do("GET /v1/status").is(200, "waits for a restart")
	equal(t, "what waits", status.field("restart_needed"), `["storage.quota","auth.tokens"]`)
	w.saveTokens(rootEntry, appToken)
	equal(t, "what waits", w.as(appToken).do("GET /v1/status").field("restart_needed"), "[]")
}

func TestASecretsFileStandsForTheSecrets(t *testing.T) {
	t.Parallel()
	file := save(t, filepath.Join(t.TempDir(), "secrets"), secret+"\r\n\r\n"+secret+"2\r\n")
	first, second := localConfig(t), localConfig(t)
	first.Cluster.Size, first.Cluster.SecretsFile = 2, file
	s, err := server.Start(first, nil)
	a := adopt(t, s, err)
	second.Node.ID, second.Cluster.Size, second.Cluster.Join, second.Cluster.Secrets = 2, 2, []string{s.GossipAddr()}, []string{secret + "2", secret}
	other, err := server.Start(second, nil)
	adopt(t, other, err)
	eventually(t, "the two meet", func() bool { return a.do("GET /readyz").status == 200 })
	save(t, file, secret)
	eventually(t, "the change waits", func() bool { return a.do("GET /v1/status").field("restart_needed") == `["cluster.secrets_file"]` })
}

func TestTheLogAndTheMetricsNameTheCaller(t *testing.T) {
	t.Parallel()
	tokens := tokenList(rootEntry, appEntry("prefix: app/"))
	w := startWatched(t, tokens)
	root, app := w.as(rootToken), w.as(appToken)
	app.do("PUT /v1/kv/app/quiet", "classified").is(201)
	app.batch(frame("PUT /v1/kv/web/a", "classified"), frame("DELETE /v1/kv?prefix=app/", ""))
	root.do("POST /v1/txn", `{"then":[{"op":"put","key":"a","value":""},{"op":"delete","prefix":"web/"}]}`).is(200)
	for range 200 {
		w.as(webToken).do("GET /v1/kv/" + webToken).is(401)
	}
	equal(t, "the last backup", root.metric("latchkey_last_backup_timestamp_seconds"), 0)
	root.do("GET /v1/backup").is(200)
	root.do("DELETE /v1/members/7").is(404)
	for _, line := range []string{
		"by=app from=127.0.0.1:", "action=put subject=web/a outcome=forbidden", "action=delete_prefix subject=app/ outcome=ok",
		"outcome=unauthorized", "action=backup", "action=txn_delete_prefix subject=web/", "action=member_remove subject=7 outcome=not_found",
	} {
		w.logs(line)
	}
	equal(t, "app's requests", root.metric(`latchkey_token_requests_total{token="app"}`), 3)
	eventually(t, "the backup is noted", func() bool { return root.metric("latchkey_last_backup_timestamp_seconds") > 0 })

	save(t, w.path, tokens+"log: {requests: writes}")
	eventually(t, "writes are logged, and refusals counted", func() bool {
		app.do("GET /v1/kv/app/quiet")
		app.do("PUT /v1/kv/app/loud", "classified")
		w.do("GET /v1/status")
		return w.log.count("action=put subject=app/loud outcome=ok") > 0 && w.log.count("omitted_before=") > 0
	})
	for _, part := range []string{"classified", "0123456789abcdef", "quiet"} {
		equal(t, "lines with "+part, w.log.count(part), 0)
	}
}

// selfSigned writes a client certificate that is its own authority, and returns its files.
func selfSigned(t *testing.T, name string) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	dir := t.TempDir()
	return save(t, filepath.Join(dir, "cert"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		save(t, filepath.Join(dir, "key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestACertificateStandsForTheEntryOfItsName(t *testing.T) {
	t.Parallel()
	config, dir := localConfig(t), t.TempDir()
	files := &config.HTTP.TLS
	files.CertFile, files.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	plain := issue(t, files.CertFile, files.KeyFile)
	appCert, appKey := selfSigned(t, "app")
	webCert, webKey := selfSigned(t, "web")
	untrustedCert, untrustedKey := selfSigned(t, "app")
	var authorities []byte
	for _, file := range []string{appCert, webCert} {
		content, err := os.ReadFile(file)
		must(t, err)
		authorities = append(authorities, content...)
	}
	files.ClientCAFile = save(t, filepath.Join(dir, "ca.pem"), string(authorities))
	config.Auth.Credentials = []server.Credential{
		{Name: "app", Grants: []server.Grant{{Prefix: "app/"}}}, {Token: rootToken, Grants: []server.Grant{{}}},
	}
	s, err := server.Start(config, nil)
	a := adopt(t, s, err)
	put := func(certFile, keyFile, key string) error {
		c, err := client.New(client.Config{Endpoints: []string{s.Addr()}, CAFile: files.CertFile, CertFile: certFile, KeyFile: keyFile})
		must(t, err)
		defer c.Close()
		_, err = c.Put(t.Context(), key, nil)
		return err
	}
	must(t, put(appCert, appKey, "app/a"))
	equal(t, "beyond its grant", errors.Is(put(appCert, appKey, "web/a"), client.ErrForbidden), true)
	mentions(t, put(webCert, webKey, "app/a"), `common name, "web"`)
	mentions(t, put(untrustedCert, untrustedKey, "app/a"), "certificate")

	a.url, a.client = "https://"+s.Addr(), plain
	for _, stranger := range []api{a, a.as(""), a.as("app"), a.with("Authorization", "Basic YXBwOg==")} {
		stranger.do("GET /v1/kv/app/a").is(401)
	}
	left := time.Until(time.Unix(int64(a.as(rootToken).metric("latchkey_certificate_expiry_timestamp_seconds")), 0))
	equal(t, "the certificate's hours", left.Round(time.Hour), time.Hour)
	pair, err := tls.LoadX509KeyPair(appCert, appKey)
	must(t, err)
	plain.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{pair}
	a.do("GET /v1/kv/app/a").is(200) // Over HTTP/2.
	a.as(webToken).do("GET /v1/kv/app/a").is(401)
}
