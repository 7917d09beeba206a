package server_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

// replace saves a file by rename.
func replace(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.Rename(save(t, path+".new", content), path))
}

func (a api) comesTo(line string, status int) {
	a.t.Helper()
	eventually(a.t, "the answer to "+line+" changes", func() bool { return a.do(line).status == status })
}

func TestASaveInPlaceRevokesButDoesNotWiden(t *testing.T) {
	t.Parallel()
	cut := "auth:\n  tokens:\n    - " + rootEntry + "\n    - token: " + appToken + "\n"
	w := startWatched(t, cut+"      prefix: app/\n    - "+webToken+"\n")
	root, app := w.as(rootToken), w.as(appToken)
	save(t, w.path, cut)
	w.as(webToken).comesTo("GET /v1/kv/a", 401)
	app.do("GET /v1/kv/a").is(403)
	app.do("PUT /v1/kv/app/a").is(201)
	root.do("GET /v1/status").is(200, "entry 2 of auth.tokens", "SIGHUP")

	replace(t, w.path, cut)
	app.comesTo("GET /v1/kv/a", 404)
	equal(t, "the problems", root.do("GET /v1/status").field("problems"), "[]")

	save(t, w.path, cut+"    - "+webToken+"\n")
	w.logs("entry 3 of auth.tokens")
	w.as(webToken).do("GET /v1/kv/a").is(401)
	w.hangUp()
	w.as(webToken).do("GET /v1/kv/a").is(404)
}

func TestAMissingTokenFileDisablesItsEntryAlone(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "app.txt")
	entry := "{name: app, token_file: " + file + "}"
	w := startWatched(t, tokenList(rootEntry, entry, webToken))
	w.as(rootToken).do("GET /v1/status").is(200, "token_file")
	save(t, file, appToken)
	w.as(appToken).comesTo("GET /v1/kv/a", 404)
	must(t, os.Remove(file))
	w.as(appToken).comesTo("GET /v1/kv/a", 401)

	// Nor does a missing file of secrets keep a token from being revoked.
	w.as(webToken).do("GET /v1/kv/a").is(404)
	save(t, w.path, tokenList(rootEntry, entry)+"cluster: {secrets_file: "+file+"}")
	w.as(webToken).comesTo("GET /v1/kv/a", 401)
	w.as(rootToken).do("GET /v1/status").is(200, "token_file", "cluster.secrets_file")
}

func TestAnEmptyListOfTokensRefusesEverybody(t *testing.T) {
	t.Parallel()
	w := startWatched(t, tokenList())
	w.hangUp()
	w.do("GET /v1/kv/a").is(404)
	w.saveTokens(rootEntry)
	save(t, w.path, "auth:\n  tokens:\n") // As if it were cut off.
	w.hangUp()
	w.as(rootToken).do("GET /v1/kv/a").is(404)

	// A node could not start with this file, and still it revokes. The address is never bound.
	save(t, w.path, tokenList()+"etcd: {listen: '192.0.2.1:2379'}\nhttp: {plaintext: true}\ncluster: {secrets: ["+secret+"]}")
	_, err := server.LoadConfig(w.path, nil)
	mentions(t, err, "set auth.tokens")
	w.as(rootToken).comesTo("GET /v1/kv/a", 401)
	w.do("GET /v1/kv/a").is(401)
}
