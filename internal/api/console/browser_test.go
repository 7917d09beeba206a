package console_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

const patience = 60 * time.Second

// watchdog notes every script error and every breach of the policy.
const watchdog = `(window.faults = [],
	addEventListener("error", (e) => faults.push(e.message)),
	addEventListener("unhandledrejection", (e) => faults.push(String(e.reason?.stack))),
	addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective)))`

// A remote works one page of a browser, as its user would.
type remote interface {
	// evaluate returns the value of an expression, or of its promise, as a string.
	evaluate(expression string) (string, error)
	clickAt(x, y int) error
	// press takes the special keys of package kb.
	press(keys string) error
}

// A tab's test fails if the page has had a fault.
type tab struct {
	t       testing.TB
	browser remote
}

func newTab(t testing.TB, browser remote) *tab {
	b := &tab{t, browser}
	t.Cleanup(func() {
		if faults := b.eval(`faults.join("\n")`); faults != "" {
			t.Errorf("the page had faults:\n%s", faults)
		}
	})
	return b
}

func needs(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs a browser:", err)
	}
}

var must = testkit.Must

func (b *tab) eval(format string, args ...any) string {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	result, err := b.browser.evaluate(expression)
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return result
}

func (b *tab) eventually(what string, holds func() bool) {
	b.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(min(20*time.Millisecond+time.Since(began)/4, time.Second/4)) {
		if time.Since(began) > patience {
			b.t.Fatalf("never true: %s. The page says:\n%s", what, b.eval("document.body.innerText"))
		}
	}
}

// until waits for an expression to be true.
func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	b.eventually(expression, func() bool {
		holds, err := b.browser.evaluate("Boolean(" + expression + ")")
		return err == nil && holds == "true" // It may well fail while the page loads.
	})
}

// sees waits until a visible element has the text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && (e.matches("input, textarea") ? e.value : e.textContent).includes(%q))`, selector, text)
}

func (b *tab) counts(selector string, n int) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).length === %d`, selector, n)
}

// lists waits until the elements have just these values of data-id.
func (b *tab) lists(selector, ids string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].map((e) => e.dataset.id).join(" ") === %q`, selector, ids)
}

// moveAway takes the pointer off the page, so that the next click is no part of a burst.
const moveAway = `dispatchEvent(new PointerEvent("pointermove", { clientX: -999, clientY: -999 }))`

// aim returns the middle of an element, if a click there would reach it. Should the
// page move before the click, that click does nothing but set window.missed.
const aim = `((element) => {
	` + moveAway + `;
	element.scrollIntoView({ block: "center", inline: "center" });
	const box = element.getBoundingClientRect();
	const [x, y] = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
	if (element.ariaDisabled === "true" || !element.contains(document.elementFromPoint(x, y))) return "";
	addEventListener("click", (click) => {
		window.missed = !element.contains(click.target);
		if (window.missed) click.preventDefault(), click.stopPropagation();
	}, { capture: true, once: true });
	return x + " " + y;
})([...document.querySelectorAll(%q)].at(-1))`

// click takes the last element that matches, once it can be clicked.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.eventually(selector+" is clicked", func() bool {
		var x, y int
		place, _ := b.browser.evaluate(fmt.Sprintf(aim, selector)) // It fails while there is no such element.
		if _, err := fmt.Sscan(place, &x, &y); err != nil {
			return false
		}
		must(b.t, b.browser.clickAt(x, y))
		missed, _ := b.browser.evaluate("window.missed") // It fails if the click reloads the page.
		return missed != "true"
	})
}

func (b *tab) press(keys string) {
	b.t.Helper()
	must(b.t, b.browser.press(keys))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.until(`((field) => field.checkVisibility() && !field.readOnly && (field.focus(), field.select(), field === document.activeElement))(document.querySelector(%q))`, selector)
	b.press(text)
}

func (b *tab) reload() {
	b.t.Helper()
	b.eval(`(window.old = true, setTimeout(() => location.reload()))`)
	b.until(`!window.old && document.readyState === "complete"`)
}

func (b *tab) visit(view string) {
	b.t.Helper()
	b.click("header [href='#" + view + "']")
}
