package console_test

import (
	"bytes"
	"net/http"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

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

	b.visit("keys")
	b.do(chromedp.EmulateViewport(360, 640))
	b.counts(".notice", 1)
	b.shoot("no-majority")
	c.Stop(0)
	b.sees("#health", "No contact")
	b.counts(".notice", 1)
	c.Restart(0)
	c.Restart(1)
	c.WaitReady()
	api(c.URL(1)).do(t, "PUT /v1/kv/back", "")
	b.sees("#keys", "back")
	b.counts("#notices .bad, .stale", 0)
	c.Restart(2)
	b.counts(".notice", 0)
}

func TestFollowersAndTheBusiestTokensAreShown(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, withNames, func(c *server.Config) {
		if c.Node.ID > 1 {
			c.Node.Role = "follower"
		}
	})
	c.Add()
	b := open(t, c.URL(0))
	b.fill("#token", adminToken+kb.Enter)
	b.sees("#headline", "1 follower")
	b.sees("#nodes [data-id='2']", "FollowerIt has no vote")
	b.sees("#tokens tr:first-child", "admin")
	b.eventually("the tenant is the busiest", func() bool {
		b.eval(`Promise.all(Array.from({ length: 5 }, () => fetch("v1/kv?prefix=billing/", { headers: { Authorization: "Bearer %s" } })))`, tenantToken)
		return b.eval(`document.querySelector("#tokens tr").dataset.id`) == "billing"
	})
	b.shoot("followers")

	f := open(t, c.URL(1))
	f.fill("#token", adminToken+kb.Enter)
	f.sees("#nodes [data-id='2']", "serves through node 1")
	c.Stop(0)
	f.sees("#nodes [data-id='1']", "Out of the viewDown")
	f.sees("#nodes [data-id='2']", "It has no vote.")
	f.shoot("follower-outage")
	c.Restart(0)
	b.sees("#headline", "1 follower")
	c.Stop(1)
	b.until(`((row) => !row || row.includes("Down") && !row.includes("serves"))(document.querySelector("#nodes [data-id='2']")?.textContent)`)
}

// The fault tests make real laggards. Here a status names one.
func TestALaggardIsShownWithItsReason(t *testing.T) {
	t.Parallel()
	b, _, g := openThroughGateway(t, "cluster")
	g.meddle("/v1/status", func(w http.ResponseWriter, _ *http.Request, status []byte) {
		const row = `{"id":2,"linked":true,"voter":true,"follower":true,"revision":0,"laggard":"slow_disk"},`
		_, _ = w.Write(bytes.Replace(status, []byte(`"nodes":[`), []byte(`"nodes":[`+row), 1)) // It fails if the browser has gone.
	})
	b.sees("#nodes [data-id='2']", "LaggardIts disk holds writes back")

	g.meddle("/v1/status", func(w http.ResponseWriter, _ *http.Request, status []byte) {
		_, _ = w.Write(bytes.Replace(status, []byte(`"nodes":[{`), []byte(`"nodes":[{"laggard":"slow_link",`), 1)) // Likewise.
	})
	b.sees("#health", "Node 1 lags")
	b.sees("#notices", "This node lags. Its round trips")
}

func TestTheHistorysAgeAndTheArchivesLagAreShown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := api(testcluster.Start(t, 1, func(c *server.Config) { c.Backup.To, c.Backup.Plaintext = dir, true }).URL(0))
	g := startGateway(t, node)
	b := open(t, g.url)
	node.do(t, "PUT /v1/kv/k", "")
	b.sees(".tile", " sBack to ")
	b.sees(".tile", "Archive0 s behind")
	g.meddle("/v1/status", func(w http.ResponseWriter, _ *http.Request, status []byte) {
		_, _ = w.Write(regexp.MustCompile(`"lag":[^,}]+`).ReplaceAll(status, []byte(`"lag":300`))) // It fails if the browser has gone.
	})
	b.sees(".tile", "Archive5 min behind")
}
