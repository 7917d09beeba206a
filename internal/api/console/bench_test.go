package console_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// stopwatch notes how long after the navigation, or the last click, each page of
// keys is painted. A browser reports only tasks of 50 ms or more.
const stopwatch = `window.shown = {};
	window.longestTask = 0;
	new PerformanceObserver((tasks) => (longestTask = Math.max(longestTask, ...tasks.getEntries().map((t) => t.duration))))
		.observe({ type: "longtask", buffered: true });
	let asked = 0;
	addEventListener("click", (e) => (asked = e.timeStamp), true);
	new MutationObserver(() => {
		const key = document.querySelector("#keys tr")?.dataset.id;
		if (key) requestAnimationFrame(() => setTimeout(() => (shown[key] ??= performance.now() - asked)));
	}).observe(document, { childList: true, subtree: true });`

// BenchmarkKeysView loads the view of 100,000 keys, and turns five pages.
func BenchmarkKeysView(b *testing.B) {
	node := api(testcluster.Start(b, 1).URL(0))
	node.putAHundredThousand(b)
	b.Run("idle", func(b *testing.B) { browseKeys(b, node) })
	b.Run("writes", func(b *testing.B) {
		defer node.overwrite(5 * time.Minute)()
		browseKeys(b, node)
	})
}

func browseKeys(b *testing.B, node api) {
	tab := open(b, string(node)+"/#keys?prefix=k/")
	if _, err := chromedp.Call(tab.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: stopwatch}); err != nil {
		b.Fatal(err)
	}
	milliseconds := func(expression string) float64 {
		tab.until("%s !== undefined", expression)
		ms, err := strconv.ParseFloat(tab.eval("%s", expression), 64)
		if err != nil {
			b.Fatal(err)
		}
		return ms
	}
	shown := func(page int) float64 { return milliseconds(fmt.Sprintf(`shown["k/%06d"]`, 50*page)) }
	var first, next, tasks []float64
	for b.Loop() {
		tab.eval(`history.replaceState(null, "", "#keys?prefix=k/")`)
		tab.do(chromedp.Reload())
		first = append(first, shown(0))
		tab.sees("#feed-state", "Live")
		for page := 1; page <= 5; page++ {
			tab.click("#keys-view .next")
			next = append(next, shown(page))
		}
		tasks = append(tasks, milliseconds("longestTask"))
	}
	for name, times := range map[string][]float64{"first-page": first, "next-page": next, "long-task": tasks} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2], name+"-p50-ms")
		b.ReportMetric(times[len(times)-1], name+"-max-ms")
	}
}
