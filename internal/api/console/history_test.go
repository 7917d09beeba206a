package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestADeletedKeyIsRestoredFromItsOlderHistory(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	for i := range 12 {
		node.do(t, "PUT /v1/kv/k", fmt.Sprintf("same\nversion %d", i))
	}
	node.do(t, "DELETE /v1/kv/k", "")
	b.sees("#changes li:first-child", "deleted")
	b.click("#changes li:first-child button")
	b.sees("#editor-facts", "does not exist")
	b.counts("#versions li", 10)
	b.until(`Math.abs(Date.now() - Date.parse(document.querySelector("#versions time").dateTime)) < 600000`)
	b.sees("#versions li:nth-child(2) del", "version 10")
	b.sees("#versions li:nth-child(2) ins", "version 11")
	b.click("#older")
	b.sees("#versions li:last-child", "created")

	b.click("#versions li:last-child button")
	b.sees("#confirm ins", "version 0")
	b.shoot("restore")
	b.agree()
	b.counts("dialog", 0)
	node.holds(t, "k", "same\nversion 0")
}

func TestARestoreUndoesAChangeMadeSinceTheKeyWasOpened(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/k", "good")
	b.edit("k")
	node.do(t, "PUT /v1/kv/k", "bad")
	b.click("#history summary")
	b.click("#versions li:last-child button")
	b.sees("#confirm del", "bad")
	b.agree()
	b.sees("#theirs ins", "bad")
	b.click("#keep-mine")
	b.save()
	node.holds(t, "k", "good")
}

// wrongDiffs compares the diffs of random texts with the naive longest common subsequence.
const wrongDiffs = `import("./console/diff.js").then(({ diff }) => {
	let seed = 1;
	const random = (n) => (seed = (seed * 48271) %% 2147483647) %% n;
	const lines = () => Array.from({ length: random(8) }, () => "abc"[random(3)]);
	const common = (a, b) => !a.length || !b.length ? 0
		: a[0] === b[0] ? 1 + common(a.slice(1), b.slice(1)) : Math.max(common(a.slice(1), b), common(a, b.slice(1)));
	return Array.from({ length: 500 }, () => [lines(), lines()]).filter(([a, b]) => {
		const shown = diff(...[a, b].map((text) => new TextEncoder().encode(text.join("\n"))));
		const fits = (text, tag) => {
			const changed = [...shown.querySelectorAll(tag)].map((row) => row.textContent);
			return changed.length === text.length - common(a, b) && common(changed, text) === changed.length;
		};
		return !fits(a, "del") || !fits(b, "ins");
	}).map((pair) => JSON.stringify(pair));
})`

func TestADiffIsAsShortAsCanBe(t *testing.T) {
	t.Parallel()
	b, _ := openKeys(t)
	if wrong := b.eval(wrongDiffs); wrong != "" {
		t.Errorf("these have a wrong diff: %s", wrong)
	}
}

func TestChangesOmitNothingAndLightTheirRowEachTime(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	b.sees("#feed-state", "Live")
	b.visit("locks")
	b.sees(".empty", "No lock")
	node.do(t, "PUT /v1/kv/unseen", "")
	b.visit("keys")
	b.sees("#changes", "createdunseen")

	b.prefer("reduced-motion", "no-preference")
	b.eval(`((animate) => Element.prototype.animate = function (...how) { window.lit = this.dataset.id; return animate.apply(this, how); })(Element.prototype.animate)`)
	for range 2 {
		b.eval(`window.lit = undefined`)
		node.do(t, "PUT /v1/kv/unseen", "")
		b.until(`window.lit === "unseen"`)
	}
}

func TestARestoreBringsBackTheTTLThatHistoryShows(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	for _, line := range []string{"PUT /v1/kv/k?ttl=1h", "PUT /v1/kv/k", "PUT /v1/kv/k?ttl=2h", "DELETE /v1/kv/k"} {
		node.do(t, line, "")
	}
	b.eval(`location.hash = "#keys?key=k"`)
	for i, told := range []string{"The value was empty", "changed from none to 2 h", "changed from 1 h to none", "is 1 h.The value is empty"} {
		b.sees(fmt.Sprintf("#versions li:nth-child(%d)", i+1), told)
	}
	b.shoot("history-ttl")
	b.click("#versions li:nth-child(2) button")
	b.sees("#consequence", "expires after 2 h")
	b.agree()
	b.counts("dialog", 0)
	node.expires(t, "k", 2*time.Hour)

	b.edit("k")
	b.click("#history summary")
	b.sees("#versions li:first-child", "time to live is 2 h")
	b.click("#versions li:nth-child(4) button")
	b.sees("#consequence", "never expires, while the key now has a time to live of 2 h")
	b.agree()
	b.counts("dialog", 0)
	node.expires(t, "k", 0)
}

func TestEveryChangeInALongLineIsShownAndEveryFoldOpens(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	filler := strings.Repeat(`"field":"the same",`, 200)
	value := func(a, b, c string) string {
		return fmt.Sprintf(`{"first":%q,%s"middle":%q,%[2]s"last":%[4]q}`, a, filler, b, c) + strings.Repeat("\nline", 500)
	}
	node.do(t, "PUT /v1/kv/k", value("a", "b", "c"))
	node.do(t, "PUT /v1/kv/k", value("x", "y", "z"))
	b.do(phone)
	b.edit("k")
	b.click("#history summary")
	const newest = "#versions li:first-child"
	b.until(`[...document.querySelectorAll("%s mark")].map((e) => e.textContent).join("") === "abcxyz"`, newest)
	b.shoot("history-long-phone")
	for b.eval(`document.querySelector("%s button.gap")`, newest) != "null" {
		b.click(newest + " button.gap")
	}
	if shown := b.eval(`[...document.querySelectorAll("%s .diff > :not(del)")].map((e) => e.textContent).join("\n")`, newest); shown != value("x", "y", "z") {
		t.Errorf("unfolded, the new value is %q", shown)
	}
}
