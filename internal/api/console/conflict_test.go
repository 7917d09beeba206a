package console_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func TestNoWriteOverwritesAChangeMadeMeanwhile(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	b.click("#new-key")
	b.fill("#key", "k")
	node.do(t, "PUT /v1/kv/k", "first")
	b.click("#save")
	b.sees("#conflict", "exists already")
	b.click("#take-theirs")
	b.sees("#value", "first")

	b.fill("#value", "mine")
	node.do(t, "PUT /v1/kv/k", "second")
	b.click("#save")
	b.sees("#theirs ins", "second")
	node.holds(t, "k", "second")
	b.click("#keep-mine")
	b.save()
	node.holds(t, "k", "mine")

	b.edit("k")
	node.do(t, "PUT /v1/kv/k", "third")
	b.click("#delete")
	b.agree()
	b.sees("#conflict", "Nothing was deleted: this key was changed meanwhile")
	b.counts("#keep-mine", 0)
	node.holds(t, "k", "third")
	b.sees("#take-theirs", "Open their version")
}

func TestAConflictIsAboutOneName(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/taken", "theirs")
	for name, keepFirst := range map[string]bool{"one": false, "two": true} {
		b.click("#new-key")
		b.fill("#key", "taken"+kb.Enter+"mine")
		b.click("#save")
		b.sees("#conflict", "exists already")
		if keepFirst {
			b.click("#keep-mine")
		}
		b.fill("#key", name)
		b.counts("#conflict", 0)
		b.save()
		node.holds(t, name, "mine")
		node.holds(t, "taken", "theirs")
	}
}

func TestKeepingAnEditKeepsTheOthersTTL(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/k?ttl=1h", "v")
	for _, change := range []struct {
		query, told string
		ttl         time.Duration
	}{{"?ttl=2h", "from 1 h to 2 h", 2 * time.Hour}, {"", "from 2 h to none", 0}} {
		b.edit("k")
		b.fill("#value", change.told)
		node.do(t, "PUT /v1/kv/k"+change.query, node.do(t, "GET /v1/kv/k", ""))
		b.click("#save")
		b.sees("#their-ttl", change.told)
		b.click("#keep-mine")
		b.save()
		node.holds(t, "k", change.told)
		node.expires(t, "k", change.ttl)
	}
}

func TestAConflictShowsAChangeFarIntoTheValue(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	filler := strings.Repeat("a line\n", 400) + strings.Repeat("x", 3000)
	node.do(t, "PUT /v1/kv/k", filler+"old")
	b.edit("k")
	node.do(t, "PUT /v1/kv/k", filler+"NEW")
	b.fill("#ttl", "1 h"+kb.Enter)
	b.sees("#theirs ins mark", "NEW")
	b.sees("#theirs .gap", "398 unchanged lines")
	b.shoot("conflict")
	b.click("#keep-mine")
	b.save()
	node.holds(t, "k", filler+"NEW")
	node.expires(t, "k", time.Hour)
}

func TestADoubleTapOnSaveSettlesNoConflict(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/k", "old")
	b.do(phone)
	b.edit("k")
	b.fill("#value", "mine")
	node.do(t, "PUT /v1/kv/k", "theirs")
	b.tapBurst("#save", "#take-theirs")
	if value := b.eval(`document.querySelector("#value").value`); value != "mine" {
		t.Errorf("the edit has become %q", value)
	}
}

func TestASlowSaveKeepsItsDialogUntilItsAnswer(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "keys")
	node.do(t, "PUT /v1/kv/k", "old")
	b.edit("k")
	b.fill("#value", "mine")
	node.do(t, "PUT /v1/kv/k", "theirs")
	b.eval(`AbortSignal.timeout = () => new AbortController().signal`) // However slow this machine is.
	release := g.hold(writes)
	b.click("#save")
	b.sees(".progress", "Saving")

	b.eval(`document.querySelector("#value").focus()`)
	b.press(" and more" + kb.Escape + kb.Escape)
	b.eval(`["#save", "#close"].forEach((button) => document.querySelector(button).click())`)
	b.eval(`location.hash = "#keys?key=other"`)
	b.until(`location.hash === "#keys?key=k"`)
	release()
	b.sees("#theirs ins", "theirs")
	b.until(`document.querySelector("#value").value === "mine"`)
	b.counts("dialog", 1)
}

func TestASaveWhoseAnswerIsLostSucceedsWhenTriedAgain(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "keys")
	node.do(t, "PUT /v1/kv/k", "old")
	saveUnanswered := func(value string) {
		b.edit("k")
		b.fill("#value", value)
		defer g.lose(writes)()
		b.click("#save")
		b.sees("#editor-error", "may or may not")
		node.holds(t, "k", value)
	}
	saveUnanswered("once")
	b.save()
	b.sees("#outcome", "Saved k")
	if version := node.item(t, "k").Version; version != 2 {
		t.Errorf("one save has made version %d", version)
	}

	// The user's own write is no conflict for a further edit.
	saveUnanswered("draft")
	b.fill("#value", "final")
	b.save()
	node.holds(t, "k", "final")
}

func TestLeavingAnEditAsksFirst(t *testing.T) {
	t.Parallel()
	b, _ := openKeys(t)
	b.click("#new-key")
	b.fill("#value", "mine")
	for _, leave := range []func(){func() { b.press(kb.Escape) }, func() { b.click("#close") }, func() { b.eval("history.back()") }} {
		leave()
		b.sees("#question", "Discard your edit?")
		b.press(kb.Escape)
		b.counts("dialog", 1)
		b.sees("#value", "mine")
	}
	b.until(`!dispatchEvent(new Event("beforeunload", { cancelable: true }))`)
	b.press(kb.Escape)
	b.agree()
	b.counts("dialog", 0)
	b.until(`location.hash === "#keys"`)
}

// A node forgets an idempotency key after some minutes. Here it never sees one twice.
func TestAWriteThatTheNodeHasForgottenIsNotDoneAgain(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "keys")
	node.do(t, "PUT /v1/kv/k", "old")
	b.edit("k")
	b.eval(`((fetch) => window.fetch = async (url, how) =>
		fetch(url, { ...how, body: (await how.body?.text())?.replace(/[0-9a-f]{32}/, crypto.randomUUID()) }))(fetch)`)
	b.fill("#value", "once")
	mend := g.lose(writes)
	b.click("#save")
	b.sees("#editor-error", "may or may not")
	mend()
	b.save()
	if version := node.item(t, "k").Version; version != 2 {
		t.Errorf("one save has made version %d", version)
	}

	b.edit("k")
	b.click("#delete")
	mend = g.lose(writes)
	b.agree()
	b.sees("#confirm .error", "may or may not")
	mend()
	b.agree()
	b.counts("dialog", 0)
}

func TestALeasedKeyIsNeitherUntiedNorRevived(t *testing.T) {
	t.Parallel()
	address := testcluster.FreeAddr(t)
	url := testcluster.Start(t, 1, func(c *server.Config) { c.Etcd.Listen = address }).URL(0)
	b, node := open(t, url+"/#keys"), api(url)
	etcd := func(path, body string) {
		answer, err := http.Post("http://"+address+"/v3/"+path, "application/json", strings.NewReader(body))
		must(t, err)
		must(t, answer.Body.Close())
	}
	etcd("lease/grant", `{"ID":10,"TTL":600}`)
	etcd("kv/put", `{"key":"aw==","value":"MQ==","lease":10}`)
	b.sees("#keys", "with its lease")
	b.edit("k")
	b.fill("#value", "saved")
	b.save()
	node.holds(t, "k", "saved")
	if lease := node.item(t, "k").Lease; lease != "000000000000000a" {
		t.Fatalf("the saved key has the lease %q", lease)
	}

	b.edit("k")
	etcd("lease/revoke", `{"ID":10}`)
	b.click("#save")
	b.sees("#conflict", "tied to a lease, and has ended")
	b.counts("#keep-mine", 0)
	b.click("#take-theirs")
	b.click("#history summary")
	b.click("#versions li:last-child button")
	b.sees("#editor-error", "left alone")
	if status, _, err := node.try("GET /v1/kv/k", ""); status != http.StatusNotFound {
		t.Fatalf("got %d and %v", status, err)
	}
}
