package console_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

const fits = `[document.documentElement, ...document.querySelectorAll(".card, dialog")].every((e) => e.scrollWidth <= e.clientWidth)`

// It also takes the manual's screenshot: see docs/internals/contributing.md.
func TestEveryViewFitsInLightAndDarkAndOnAPhone(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Stop(2)
	c.WaitReady()
	c.Restart(2)
	c.WaitReady()
	node := api(c.URL(0))
	b := open(t, c.URL(0))
	for _, key := range []string{"config/region", "services/api/10.0.4.17?ttl=90s", "sessions/" + strings.Repeat("7f3a", 40) + "?ttl=12h"} {
		node.do(t, "PUT /v1/kv/"+key, strings.Repeat("v", 9*len(key)))
	}
	for _, on := range []string{"false", "true"} {
		node.do(t, "PUT /v1/kv/config/flags", "checkout: v2\ndark_mode: "+on+"\nsearch: beta\n")
	}
	for _, owner := range []string{"encoder-1", "encoder-2"} {
		node.do(t, "POST /v1/locks/gpus?limit=4&ttl=5m&owner="+owner, "")
	}
	for name, owner := range map[string]string{"deploy/production": "ci run 4812", "jobs/nightly-report": "worker-2"} {
		node.do(t, "POST /v1/locks/"+name+"?ttl=10m&owner="+url.QueryEscape(owner), "")
	}
	// Writes at every node, until the rates have a history to draw.
	b.eventually("a rate is drawn", func() bool {
		for i := range 3 {
			api(c.URL(i)).do(t, "POST /v1/kv/visits?add=1", "")
		}
		return b.eval(`document.querySelector(".tile polyline")?.points.length >= 4 && parseFloat(document.querySelector(".tile strong").textContent) > 0`) == "true"
	})

	backgrounds := map[string]bool{}
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1200}, {"dark", "dark", 1200}, {"phone", "light", 360}} {
		b.prefer("color-scheme", screen.scheme)
		b.do(chromedp.EmulateViewport(screen.width, 740))
		backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
		for _, view := range [][2]string{{"cluster", "3 of 3"}, {"keys", "visits"}, {"locks", "worker-2"}, {"trace", "Record"}} {
			b.visit(view[0])
			b.sees("#"+view[0]+"-view", view[1])
			b.shoot(view[0] + "-" + screen.name)
			b.until(fits)
		}
		b.eval(`location.hash = "#keys?prefix=config/&key=config/flags"`)
		b.click("#history summary")
		b.sees("#versions ins", "dark_mode")
		b.shoot("history-" + screen.name)
		b.until(fits)
		b.click("#close")
		b.click("#path a:first-child")
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}
}
