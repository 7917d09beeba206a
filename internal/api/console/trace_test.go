package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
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

// demonstrate tries again if a busy machine makes the writes miss the recording.
func (b *tab) demonstrate() {
	b.t.Helper()
	b.eval(`document.querySelector("#duration").value = 1`)
	b.eventually("a whole demo write is drawn", func() bool {
		b.click("#demonstrate")
		b.until(`document.querySelector("#record").ariaDisabled === "false"`)
		return b.eval(`new Set(document.querySelector("#diagram").textContent.match(/revision \d+, key "latchkey-console-demo/g)).size > 1`) == "true"
	})
}

func TestARecordingIsDrawnAndExplored(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 3).URL(0))
	b := open(t, string(node)+"/#trace")
	b.demonstrate()
	if list := node.do(t, "GET /v1/kv?prefix=", ""); !strings.Contains(list, `"items":[]`) {
		t.Errorf("the demonstration left %s", list)
	}
	b.shoot("trace-drawn")
	b.fill("#trace-key", "none/")
	b.counts(".event[data-kind=update]", 0)
	b.fill("#trace-key", "latchkey-console-demo/")
	b.sees("#diagram .key", "latchkey-console-demo/")
	b.eval(`((field) => (field.value = "", field.dispatchEvent(new Event("input", { bubbles: true }))))(document.querySelector("#trace-key"))`)
	b.until(`document.querySelector(".event[data-kind=ack]")`)

	// Two events with one Lamport time are sure to be concurrent.
	b.click(".event[data-node='2'][data-lamport='" + b.eval(`[...document.querySelectorAll(".event[data-node='2']")].map((e) => e.dataset.lamport)
		.find((time) => document.querySelectorAll("[data-lamport='" + time + "']").length > 1)`) + "'] .target")
	b.sees("#selection", "node 2")
	for _, relation := range []string{"before", "after", "concurrent"} {
		b.until(`document.querySelector(".event[data-relation=%s]")`, relation)
	}
	b.until(misjudged + " === 0")
	b.shoot("trace-selected")
	b.prefer("color-scheme", "dark")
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

	b.do(chromedp.EmulateViewport(360, 640))
	b.click(".event[data-node='3'] .target")
	b.sees("#selection", "node 3")
	b.shoot("trace-selected-phone")
	b.until(`[...document.querySelectorAll(".event .target")].map((e) => e.getBoundingClientRect()).every((box) => box.width >= 32 && box.height >= 44)`)
	b.until(`((view, names) => view.scrollLeft > 0 && names.textContent.includes("node 3") && Math.abs(names.getBoundingClientRect().x - view.getBoundingClientRect().x) < 1)
		(document.querySelector("#diagram"), document.querySelector("#diagram .names"))`)
	b.until(`(scrollTo(0, 0), document.querySelector("#trace-view .pager").getBoundingClientRect().top >= document.querySelector("#diagram").getBoundingClientRect().bottom - 1)`)
}

func TestALongRecordingIsPagedAndFilteredByKey(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	b := open(t, c.URL(0)+"/#trace")
	// With short pages, even a slow machine fills more than one.
	b.eval(`((fetch) => window.fetch = (url, how) => fetch(url.startsWith("v1/trace/") ? url + "&limit=40" : url, how))(fetch)`)
	b.eval(`document.querySelector("#duration").value = 1`)
	b.eventually("a recording has several pages", func() bool {
		b.click("#record")
		for i := 0; i < 200 && b.eval(`document.querySelector("#record").ariaDisabled`) == "true"; i++ {
			api(c.URL(i%3)).do(t, "PUT /v1/kv/"+url.PathEscape([]string{markup, "plain"}[i%2]), "")
		}
		b.until(`document.querySelector("#record").ariaDisabled === "false"`)
		return b.eval(`document.querySelector("#trace-view .next").ariaDisabled === "false" && ["onerror", "plain"].every((key) => document.querySelector("#diagram").textContent.includes(key))`) == "true"
	})
	b.sees("#diagram", markup)
	b.counts("main img, main image", 0)

	first := b.eval(`document.querySelector(".event").dataset.vector`)
	b.click(".event .target")
	b.counts(".event[data-relation=selected]", 1)
	b.until(`[...document.querySelectorAll("#legend strong")].reduce((sum, e) => sum + Number(e.textContent), 0) >= document.querySelectorAll(".event").length`)
	legend := b.eval(`document.querySelector("#legend").textContent`)
	b.click("#trace-view .next")
	b.sees("#selection", "On another page")
	b.sees("#legend", legend)
	b.until(`document.querySelector(".event").dataset.vector !== %q && document.querySelector(".event[data-relation]")`, first)
	b.click("#trace-view .previous")
	b.counts(".event[data-relation=selected]", 1)

	b.fill("#trace-key", "pl")
	b.until(`((text) => text.includes("plain") && !text.includes("onerror"))(document.querySelector("#diagram").textContent)`)

	first = b.eval(`document.querySelector(".event").dataset.at`)
	b.reload()
	b.sees("#trace-key", "pl")
	b.until(`document.querySelector(".event").dataset.at === %q`, first)
	c.Stop(0)
	c.Restart(0)
	b.reload()
	b.sees("#trace-hint", "no longer has the last recording")
}

func TestARefusedRecordingWritesNothingAndLeavesNoOldState(t *testing.T) {
	t.Parallel()
	node := api(testcluster.Start(t, 1).URL(0))
	b := open(t, string(node)+"/#trace")
	b.demonstrate()
	written := node.do(t, "GET /v1/history?prefix=", "")

	rival, err := apiClient.Post(string(node)+"/v1/trace?duration=10s&early=true", "", nil)
	must(t, err)
	defer rival.Body.Close()
	if rival.StatusCode != http.StatusOK {
		t.Fatal(rival.Status)
	}
	b.click("#demonstrate")
	b.sees("#trace-error", "already recording")
	b.counts(".event, #filters, #trace-view .pager", 0)

	must(t, rival.Body.Close())
	b.eventually("the node records again", func() bool {
		b.click("#record")
		b.until(`document.querySelector("#record").ariaDisabled === "false"`)
		return b.eval(`document.querySelector("#trace-error").textContent`) == ""
	})
	if now := node.do(t, "GET /v1/history?prefix=", ""); now != written {
		t.Errorf("the history has grown from %s to %s", written, now)
	}
}
