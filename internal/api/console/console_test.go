package console_test

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/api/console"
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

func TestATokenSeesAndDoesOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Credentials = []server.Credential{
			{Token: adminToken, Grants: []server.Grant{{}}},
			{Token: tenantToken, Grants: []server.Grant{{Prefix: "app/"}}},
			{Token: readerToken, Grants: []server.Grant{{ReadOnly: true}}},
		}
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
	b.sees("#key", "app/")
	b.press(kb.End + "b")
	b.save()
	b.lists("#keys tr", "app/a app/b")
	b.shoot("tenant")
	b.visit("locks")
	b.counts("#locks tr", 1)
	b.visit("trace")
	b.sees("#trace-hint", "needs a token")

	b.click("#sign-out")
	b.sees("#sign-in", "needs a token")
	b.fill("#token", readerToken+kb.Enter)
	b.visit("keys")
	b.edit("other")
	b.counts("#new-key, #save, #delete", 0)
}

// withNames gives a node an admin, and a tenant with two grants.
func withNames(c *server.Config) {
	c.Auth.Credentials = []server.Credential{
		{Name: "admin", Token: adminToken, Grants: []server.Grant{{}}},
		{Name: "billing", Token: tenantToken, Grants: []server.Grant{{Prefix: "billing/"}, {Prefix: "shared/", ReadOnly: true}}},
	}
}

func TestATokenWithSeveralGrantsMovesBetweenThem(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1, withNames).URL(0))
	for _, key := range []string{"billing/a", "shared/b", "other"} {
		node.do(t, "PUT /v1/kv/"+key, "v")
	}
	b := open(t, string(node)+"/#keys")
	b.fill("#token", tenantToken+kb.Enter)
	b.sees("#access", "billing · only billing/ and shared/")
	b.lists("#keys tr", "billing/a")
	b.counts("#new-key", 1)
	b.shoot("grants")

	b.click("#keys-view .grants a:last-child")
	b.edit("shared/b")
	b.click("#history summary")
	b.sees("#versions", "by admin")
	b.counts("#new-key, #save, #delete, #versions button", 0)
	b.click("#close")
	b.counts("dialog", 0)
	b.fill("#keys-view .prefix input", "o")
	b.sees("#keys-view .notice", "does not reach")
	b.counts("#keys tr", 0)
}

func TestAnEditOutlivesASignInPrompt(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1, withNames).URL(0))
	b := open(t, string(node)+"/#keys?key=k")
	b.fill("#token", adminToken+kb.Enter)
	b.fill("#value", "mine")
	b.eval(`sessionStorage.setItem("latchkey-token", "revoked")`)
	b.sees("#kept", "edit is kept")
	b.press(kb.Escape)
	b.sees("#value", "mine")
	b.click("#save")
	b.fill("#token", adminToken+kb.Enter)
	b.save()
	node.holds(t, "k", "mine")
}

func TestTenantsShowsWhatEachTokenMayKnow(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1, withNames).URL(0))
	for _, line := range []string{
		"PUT /v1/quotas/billing/?keys=2", "PUT /v1/quotas/app/?bytes=1KiB&keys=1000", "PUT /v1/kv/billing/a", "PUT /v1/kv/billing/b", "PUT /v1/kv/app/a",
		"POST /v1/tokens/reports?read_prefix=app/&prefix=reports/&expires=90d",
	} {
		node.do(t, line, "")
	}
	b := open(t, string(node)+"/#tenants")
	b.fill("#token", adminToken+kb.Enter)
	b.lists("#quota-list tbody tr", "billing/ app/")
	b.sees("[data-id='billing/']", "full")
	b.sees("[data-id='app/']", "B of 1 KiB1 of 1,000")
	b.sees("#token-list tr", "admin Unlimited")
	b.sees("#token-list tr", "app/ read-only")
	b.sees("#token-list tr", "In 90 days")
	b.shoot("tenants")
	b.do(phone)
	b.until(fits)
	b.shoot("tenants-phone")
	b.fill("#tenants-view input", "rep")
	b.counts("#tenants-view tbody tr", 1)

	b.click("#sign-out")
	b.fill("#token", tenantToken+kb.Enter)
	b.click("header [href='#tenants']")
	b.lists("#quota-list tbody tr", "billing/")
	b.counts("#token-list, .notice", 0)
}
