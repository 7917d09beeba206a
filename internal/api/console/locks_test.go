package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

func openLocks(t *testing.T) (*chromeTab, api) {
	t.Helper()
	node := testcluster.Start(t, 1).URL(0)
	return open(t, node+"/#locks"), api(node)
}

// queue has "second" wait for a lock, and returns a function that waits for its grant.
func (a api) queue(t *testing.T, name string) (granted func()) {
	answer := make(chan int, 1)
	go func() {
		status, _, _ := a.try("POST /v1/locks/"+name+"?ttl=1h&wait=2m&owner=second", "") // An error has no status.
		answer <- status
	}()
	return func() {
		t.Helper()
		if status := <-answer; status != http.StatusOK {
			t.Fatalf("the waiter got %d", status)
		}
	}
}

func (a api) isHeldBy(t *testing.T, name, owner string) {
	t.Helper()
	if lock := a.do(t, "GET /v1/locks/"+name, ""); !strings.Contains(lock, `"holder":{"owner":"`+owner+`"`) {
		t.Fatalf("%s does not hold %s", owner, lock)
	}
}

func TestALockIsReleasedOnlyAfterConfirming(t *testing.T) {
	t.Parallel()
	b, node := openLocks(t)
	node.do(t, "POST /v1/locks/..?ttl=1h&owner="+url.QueryEscape(markup), "")
	granted := node.queue(t, "..")
	b.sees("[data-label=Holder]", markup)
	b.sees("[data-label=Queue]", "second")
	b.sees("[data-label='Time left']", "of 60 min")

	b.click("#locks button")
	b.sees("#consequence", markup)
	b.sees("#consequence", "first waiter")
	b.press(kb.Enter) // Cancel has the focus.
	b.counts("dialog", 0)

	// The lock changes hands while the question is open.
	b.click("#locks button")
	b.counts("dialog", 1)
	node.do(t, "DELETE /v1/locks/..?token="+b.eval(`document.querySelector("[data-label=Token]").textContent`), "")
	granted()
	b.agree()
	b.sees("#confirm .error", "Nothing was released")
	b.click("#confirm .dismiss")
	b.sees("[data-label=Holder]", "second")

	b.click("#locks button")
	b.sees("#consequence", "Nobody is waiting")
	b.click("#agree")
	b.sees(".empty", "No lock is held")
}

func TestAReleaseThatTimedOutSparesTheNextHolder(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "locks")
	node.do(t, "POST /v1/locks/l?ttl=1h&owner=first", "")
	granted := node.queue(t, "l")
	b.sees("[data-label=Queue]", "second")
	b.click("#locks button")
	release := g.hold(writes)
	b.agree()
	granted()
	b.sees("#confirm .error", "Try again")
	b.sees("[data-label=Holder]", "second")
	release()
	b.agree()
	b.sees("#outcome", "l was released from first")
	node.isHeldBy(t, "l", "second")
}

func TestABurstOfTapsAsksOnceOrReleasesOnce(t *testing.T) {
	t.Parallel()
	b, node := openLocks(t)
	node.do(t, "POST /v1/locks/l?ttl=1h&owner=first", "")
	b.do(phone)
	b.click("#locks button")
	b.shoot("release-phone")
	b.press(kb.Escape)
	granted := node.queue(t, "l")
	b.sees("[data-label=Queue]", "second")
	b.tapBurst("#locks button", "#agree", "#agree")
	b.counts("#confirm:not([aria-busy=true])", 1)
	node.isHeldBy(t, "l", "first")

	b.reload()
	b.click("#locks button")
	b.tapBurst("#agree", "#locks button", "#locks button")
	granted()
	b.counts("dialog", 0)
	node.isHeldBy(t, "l", "second")
}

func TestEveryHolderIsShownAndReleasedAlone(t *testing.T) {
	t.Parallel()
	b, node := openLocks(t)
	for i := range 7 {
		node.do(t, fmt.Sprintf("POST /v1/locks/pool?limit=9&ttl=1h&owner=worker-%d", i), "")
	}
	node.do(t, "POST /v1/locks/docs?mode=shared&ttl=1h&owner=reader", "")
	b.sees("[data-id=docs]", "shared by 1")
	b.sees("[data-id=pool]", "7 of 9")
	b.click(".unfold")
	b.counts("[data-label=Holder]", 8)
	b.click("#locks tr:last-child .danger")
	b.sees("#consequence", "worker-6")
	b.sees("#consequence", "6 other holders")
	b.agree()
	b.sees("[data-id=pool]", "6 of 9")
	b.sees("#locks tr:last-child", "worker-5")

	// A page of locks that has emptied gives way to the one before it.
	b.eval(`location.hash = "#locks?after=pool"`)
	b.until(`location.hash === "#locks"`)
	b.counts(".empty", 0)
}
