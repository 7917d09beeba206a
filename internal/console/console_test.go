package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/console"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

const (
	adminToken  = "token-of-the-admin"
	tenantToken = "token-of-the-tenant"
	readerToken = "token-of-the-reader"
)

func TestEveryFileHasATypeAndThePolicy(t *testing.T) {
	files, err := os.ReadDir("static")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		w := httptest.NewRecorder()
		if !console.Serve(w, file.Name()) || w.Header().Get("Content-Type") == "" ||
			!strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has the headers %v", file.Name(), w.Header())
		}
	}
	for _, name := range []string{"", "absent.js", "../console.go"} {
		if console.Serve(httptest.NewRecorder(), name) {
			t.Errorf("%q is served", name)
		}
	}
}

func TestThePageCannotParseMarkup(t *testing.T) {
	t.Parallel()
	b, _ := openKeys(t)
	b.until(`(() => { try { document.body.innerHTML = "<b>x</b>" } catch { return true } })()`)
	b.until(`faults.pop() === "require-trusted-types-for"`)
}

func TestTheClusterViewFollowsFailuresAndRecovers(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	b := open(t, c.URL(0))
	b.sees("#headline", "3 of 3 nodes serving")
	b.sees("#nodes [data-id='3']", "Coordinator")
	b.sees("#view-facts", "Strategy central")

	c.Stop(2)
	b.sees("#nodes [data-id='2']", "Coordinator")
	b.sees("#nodes [data-id='3']", "Down")
	b.sees("#elections li:first-child", "Node 2 won")
	c.Stop(1)
	b.sees("#notices", "cannot serve")
	b.sees("#notices", "majority")
	b.shoot("no-majority")

	b.click("nav [href='#keys']")
	c.Stop(0)
	b.sees("#health", "No contact")
	c.Restart(0)
	c.Restart(1)
	c.WaitReady()
	api(c.URL(1)).do(t, "PUT /v1/kv/back", "")
	b.sees("#keys", "back")
	b.counts("#notices p, .stale", 0)
}

func TestALockIsReleasedOnlyAfterConfirming(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1).URL(0))
	b := open(t, string(node)+"/#locks")
	node.do(t, "POST /v1/locks/..?ttl=1h&owner="+url.QueryEscape(markup), "")
	granted := make(chan int, 1)
	go func() {
		status, _, _ := node.try("POST /v1/locks/..?ttl=1h&wait=1m&owner=second", "")
		granted <- status
	}()
	b.sees("[data-label=Holder]", markup)
	b.sees("[data-label=Queue]", "second")
	b.sees("[data-label='Time left']", "of 60 min")

	b.click("#locks button")
	b.sees("#consequence", markup)
	b.press(kb.Enter) // Cancel has the focus.
	b.counts("dialog", 0)

	// The lock changes hands while the question is open.
	b.click("#locks button")
	b.counts("dialog", 1)
	node.do(t, "DELETE /v1/locks/..?token="+b.eval(`document.querySelector("[data-label=Token]").textContent`), "")
	if status := <-granted; status != http.StatusOK {
		t.Fatalf("the waiter got %d", status)
	}
	b.click("#agree")
	b.sees("#release-error", "Nothing was released")
	b.sees("[data-label=Holder]", "second")

	b.click("#locks button")
	b.click("#agree")
	b.sees(".empty", "No lock is held")
}

// The browser tells of a dialog's closing a frame late. On a busy machine, the next
// question is open by then.
func TestAnAnswerCountsForItsOwnQuestion(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1).URL(0))
	for _, name := range []string{"agreed", "cancelled", "escaped", "last"} {
		node.do(t, "POST /v1/locks/"+name+"?ttl=1h", "")
	}
	b := open(t, string(node)+"/#locks")
	b.counts("#locks tr", 4)
	b.eval(`((find) => {
		window.closings = 0;
		find("#confirm").addEventListener("close", () => closings++);
		find("[data-id=agreed] button").click();
		find("#agree").click();
		find("[data-id=cancelled] button").click();
		find("#confirm [value=no]").click();
		find("[data-id=escaped] button").click();
		find("#confirm").close();
		find("[data-id=last] button").click();
	})((selector) => document.querySelector(selector))`)
	b.until("closings > 0")
	b.click("#agree")
	b.until(`[...document.querySelectorAll("#locks tr")].map((row) => row.dataset.id).join() === "cancelled,escaped"`)
}

func TestATokenSeesAndDoesOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Tokens = []auth.Token{{Token: adminToken}, {Token: tenantToken, Prefix: "app/"}, {Token: readerToken, ReadOnly: true}}
	}).URL(0))
	for _, name := range []string{"app/a", "other"} {
		node.do(t, "PUT /v1/kv/"+name, "v")
		node.do(t, "POST /v1/locks/"+name+"?ttl=1h", "")
	}
	b := open(t, string(node)+"/#keys")
	b.fill("#token", "wrong ☃"+kb.Enter)
	b.sees("#token-error", "does not know")
	b.shoot("sign-in")

	b.fill("#token", tenantToken+kb.Enter)
	b.sees("#access", "only app/")
	b.counts("#keys tr", 1)
	b.click("#new-key")
	b.press("b")
	b.save()
	b.sees("#keys", "app/b")
	b.shoot("tenant")
	b.click("nav [href='#locks']")
	b.counts("#locks tr", 1)
	b.click("nav [href='#trace']")
	b.sees("#trace-hint", "needs a token")

	b.click("#sign-out")
	b.sees("#sign-in", "needs a token")
	b.fill("#token", readerToken+kb.Enter)
	b.click("nav [href='#keys']")
	b.edit("other")
	b.counts("#new-key, #save, #delete", 0)
}
