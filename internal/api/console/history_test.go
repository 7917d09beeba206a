package console_test

import (
	"fmt"
	"testing"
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
