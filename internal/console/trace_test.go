package console_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// misjudged counts the events whose mark contradicts what is known without vector
// clocks: a node's events are in order, and Lamport time rises along every cause.
const misjudged = `(() => {
	const chosen = document.querySelector(".event[data-relation=selected]").dataset;
	return [...document.querySelectorAll(".event")].filter(({ dataset: e }) => {
		const ahead = e.lamport - chosen.lamport;
		return !{ selected: ahead === 0, before: ahead < 0, after: ahead > 0, concurrent: e.node !== chosen.node }[e.relation];
	}).length;
})()`

func TestARecordingIsDrawnAndExplored(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 3).URL(0))
	b := open(t, string(node)+"/#trace")
	b.click("#demonstrate")
	b.sees("#diagram", "latchkey-console-demo/")
	b.until(`document.querySelector("#record").ariaDisabled === "false"`)
	if list := node.do(t, "GET /v1/kv?prefix=", ""); !strings.Contains(list, `"items":[]`) {
		t.Errorf("the demonstration left %s", list)
	}
	b.shoot("trace-drawn")

	// Two events with one Lamport time are sure to be concurrent.
	b.click(".event[data-node='2'][data-lamport='" + b.eval(`[...document.querySelectorAll(".event[data-node='2']")].map((e) => e.dataset.lamport)
		.find((time) => document.querySelectorAll("[data-lamport='" + time + "']").length > 1)`) + "'] rect + text")
	b.sees("#selection", "node 2")
	for _, relation := range []string{"before", "after", "concurrent"} {
		b.until(`document.querySelector(".event[data-relation=%s]")`, relation)
	}
	b.until(misjudged + " === 0")
	b.shoot("trace-selected")
	b.prefer("dark")
	b.press(kb.ArrowUp + kb.ArrowRight)
	b.until(`document.activeElement.matches("[data-relation=selected][data-node='1']")`)
	b.until(misjudged + " === 0")
	b.shoot("trace-selected-dark")
	b.press(kb.Escape)
	b.counts(".event[data-relation]", 0)

	b.click("#filters [value=update]")
	b.counts(".event[data-kind=update]", 0)
	b.click("#filters [value=heartbeat]")
	b.until(`document.querySelector(".event[data-kind=heartbeat]")`)
}

func TestALongRecordingIsPagedAndFilteredByKey(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	b := open(t, c.URL(0)+"/#trace")
	b.click("#record")
	for i := 0; i < 2000 && b.eval(`document.querySelector("#record").ariaDisabled`) == "true"; i++ {
		api(c.URL(i%3)).do(t, "PUT /v1/kv/"+url.PathEscape([]string{markup, "plain"}[i%2]), "")
	}
	b.sees("#diagram", markup)
	b.counts("main img, main image", 0)

	// With heartbeats, even a slow machine fills more than a page.
	b.click("#filters [value=heartbeat]")
	b.until(`document.querySelector(".event[data-kind=heartbeat]")`)
	first := b.eval(`document.querySelector(".event").dataset.vector`)
	b.click("#trace-view .next")
	b.sees(".pager", "Page 2")
	b.until(`document.querySelector(".event").dataset.vector !== %q`, first)
	b.click("#trace-view .previous")
	b.until(`document.querySelector(".event").dataset.vector === %q`, first)

	b.click("#filters [value=heartbeat]")
	b.fill("#trace-key", "plain")
	b.until(`((text) => text.includes("plain") && !text.includes("onerror"))(document.querySelector("#diagram").textContent)`)
}
