package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestTheURLKeepsTheFolderThePageAndTheKey(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "POST /v1/txn", putMany(0))
	for _, key := range []string{"a", "k/sub/x"} {
		node.do(t, "PUT /v1/kv/"+key, "")
	}
	b.lists("#keys tr", "k/ a")
	b.click("#keys .folder a")
	b.counts("#keys tr", 50)
	b.until(`(scrollTo(0, 999), scrollY > 0)`)
	b.click("#keys-view .next")
	b.sees("#keys tr:first-child", "000050")
	b.until(`scrollY === 0`)

	b.edit("k/000060")
	b.reload()
	b.sees("#key", "k/000060")
	b.eval("history.back()")
	b.counts("dialog", 0)
	b.sees("#keys tr:first-child", "000050")
	b.visit("locks")
	b.eval("history.back()")
	b.sees("#keys-view .pager", "Page 2")
	b.click("#keys-view .next")
	b.sees("#keys .folder", "sub/")

	// An emptied last page gives way to the one before it.
	node.do(t, "DELETE /v1/kv?prefix=k/0001", "")
	node.do(t, "DELETE /v1/kv/k/sub/x", "")
	b.sees("#keys-view .pager", "Page 2")
	b.sees("#keys tr:first-child", "000050")
	b.counts(".empty", 0)
	b.click("#path a:first-child")
	b.lists("#keys tr", "k/ a")
}

func TestAFolderThatCannotBeListedShowsNoOtherRows(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "keys")
	node.do(t, "PUT /v1/kv/a/b", "")
	b.lists("#keys tr", "a/")
	mend := g.lose("/v1/kv")
	b.counts("#keys-view.stale", 1)
	b.click("#keys .folder a")
	b.counts("#keys tr, .empty", 0)
	mend()
	b.lists("#keys tr", "a/b")
}

// Over HTTP/1.1, a browser has six connections to a node for all its tabs.
func TestSevenTabsHoldNoConnection(t *testing.T) {
	t.Parallel()
	first, node, g := openThroughGateway(t, "keys")
	g.meddle("/v1/watch", func(http.ResponseWriter, *http.Request, []byte) { t.Error("a tab has watched") })
	tabs := []*chromeTab{first}
	for i := range 6 {
		tabs = append(tabs, open(t, fmt.Sprintf("%s/#keys?prefix=%s", g.url, "seventh"[:i])))
	}
	last := tabs[6]
	last.click("#new-key")
	last.fill("#key", "seventh")
	last.save()
	node.holds(t, "seventh", "")
	for _, b := range tabs {
		b.sees("#changes", "seventh")
	}
}

func TestAnEditOutlivesThePageBehindIt(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/k", "old")
	b.eval(`location.hash = "#keys?after=j&key=k"`)
	b.fill("#value", "mine")
	node.do(t, "DELETE /v1/kv/k", "")
	b.until(`location.hash === "#keys?key=k"`)
	b.counts("dialog", 1)
	b.click("#save")
	b.click("#keep-mine")
	b.save()
	node.holds(t, "k", "mine")
}

func TestTurningThePageWhileAKeyOpensLeavesNoDialog(t *testing.T) {
	t.Parallel()
	b, node, g := openThroughGateway(t, "keys?prefix=k/")
	node.do(t, "POST /v1/txn", putMany(0))
	b.counts("#keys tr", 50)
	release := g.hold("/v1/kv")
	b.click("#keys tr:first-child button")
	b.eval(`document.querySelector("#keys-view .next").click()`)
	release()
	b.sees("#keys tr:first-child", "000050")
	b.counts("dialog", 0)
	b.eval("history.back()")
	b.click("#close")
	b.counts("dialog", 0)
	b.until(`location.hash === "#keys?prefix=k/"`)
}

func TestBackAndReloadKeepTheScrollPosition(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	var puts []string
	for i := range 40 {
		puts = append(puts, fmt.Sprintf(`{"op":"put","key":"%02d/sub/k","value":""}`, i))
	}
	node.do(t, "POST /v1/txn", `{"then":[`+strings.Join(puts, ",")+`]}`)
	b.counts("#keys tr", 40)
	b.eval(`addEventListener("click", () => sessionStorage.top = scrollY, { once: true })`)
	b.click("#keys [data-id='30/'] a")
	b.lists("#keys tr", "30/sub/")
	b.eval("history.back()")
	const back = `scrollY > 500 && scrollY === Number(sessionStorage.top)`
	b.until(back)
	b.reload()
	b.until(back)

	// A double click opens one folder.
	b.tapBurst("#keys [data-id='30/'] a", "#keys [data-id='30/sub/'] a")
	if place := b.eval("location.hash"); place != "#keys?prefix=30/" {
		t.Errorf("it has led to %s", place)
	}
}

func TestANoticeGoesWithItsCause(t *testing.T) {
	t.Parallel()
	b, _, g := openThroughGateway(t, "trace")
	b.sees("#health", "serving")
	mendStatus, mendTrace := g.lose("/v1/status"), g.meddle("/v1/trace", func(w http.ResponseWriter, _ *http.Request, _ []byte) { w.WriteHeader(http.StatusBadGateway) })
	b.eval(`document.querySelector("#duration").value = 1`)
	b.click("#record")
	b.counts(".notice", 2)
	mendStatus()
	mendTrace()
	b.counts(".notice", 0)
}
