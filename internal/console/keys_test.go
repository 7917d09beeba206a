package console_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

const markup = `<img src=x onerror=alert(1)>`

func openKeys(t *testing.T) (*tab, api) {
	t.Helper()
	node := testcluster.Start(t, 1).URL(0)
	b := open(t, node+"/#keys")
	b.sees(".empty", "No keys")
	return b, api(node)
}

func (b *tab) edit(key string) {
	b.t.Helper()
	b.click(fmt.Sprintf("#keys [data-id=%q] button", key))
	b.sees("#key", key)
}

func (b *tab) save() {
	b.t.Helper()
	b.click("#save")
	b.counts("dialog", 0)
}

func TestOddKeysAreCreatedEditedAndDeleted(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	for _, key := range []string{"a//b", "..", ".", "%", "a+b ?#&/../é", markup} {
		b.click("#new-key")
		b.fill("#key", key)
		b.fill("#value", markup)
		b.save()
		node.holds(t, url.PathEscape(key), markup)

		b.edit(key)
		b.sees("#value", markup)
		b.fill("#value", "two")
		b.save()
		node.holds(t, url.PathEscape(key), "two")

		b.edit(key)
		b.click("#delete")
		b.sees("#subject", key)
		b.counts("main img, dialog img", 0)
		b.click("#agree")
		b.counts("dialog, #keys tr", 0)
	}
	b.sees("#changes li", "delete"+markup)
}

func TestNoWriteOverwritesAChangeMadeMeanwhile(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	b.click("#new-key")
	b.fill("#key", "k")
	node.do(t, "PUT /v1/kv/k", "first")
	b.click("#save")
	b.sees("#editor-error", "exists already")
	b.click("#take-theirs")
	b.sees("#value", "first")

	b.fill("#value", "mine")
	node.do(t, "PUT /v1/kv/k", "second")
	b.click("#save")
	b.sees("#theirs", "second")
	b.shoot("conflict")
	node.holds(t, "k", "second")
	b.click("#keep-mine")
	b.save()
	node.holds(t, "k", "mine")

	b.edit("k")
	node.do(t, "PUT /v1/kv/k", "third")
	b.click("#delete")
	b.click("#agree")
	b.sees("#editor-error", "was changed meanwhile")
	node.holds(t, "k", "third")
}

func TestSavingKeepsEveryByteAndTheTTL(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	for key, value := range map[string]string{
		"empty": "", "binary": "\x00\xff\x80", "windows": "\ufeffa\r\nb\r\n", "mixed": "a\r\nb\nc\r",
		"large": "x" + strings.Repeat("é", 500_000), "large-binary": strings.Repeat("\xff", 1<<20),
	} {
		node.do(t, "PUT /v1/kv/"+key+"?ttl=1h", value)
		b.edit(key)
		b.save()
		node.holds(t, key, value)
		if item := node.do(t, "GET /v1/kv?values=false&limit=1&prefix="+key, ""); !strings.Contains(item, `"ttl":3600`) {
			t.Errorf("the TTL is lost: %s", item)
		}
	}
	b.sees("#keys .tag", "in 60 min")

	b.edit("windows")
	b.eval("document.activeElement.setSelectionRange(99, 99)")
	b.press("c" + kb.Enter)
	b.save()
	node.holds(t, "windows", "\ufeffa\r\nb\r\nc\r\n")

	b.edit("binary")
	b.sees("#value", "00 ff 80")
	b.fill("#value", "c0 f")
	b.click("#save")
	b.sees("#editor-error", "not hex")
	b.fill("#value", "c0 ff ee")
	b.save()
	node.holds(t, "binary", "\xc0\xff\xee")

	b.edit("large")
	b.sees("#value-note", "beginning of 977 KiB")
	dir := t.TempDir()
	if _, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}); err != nil {
		t.Fatal(err)
	}
	b.click("#download")
	file, want := filepath.Join(dir, "large"), node.do(t, "GET /v1/kv/large", "")
	b.eventually("the whole value is downloaded", func() bool {
		got, err := os.ReadFile(file)
		return err == nil && string(got) == want
	})
	if err := os.WriteFile(file, []byte("\x01\xfe"), 0o600); err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{file}))
	b.sees("#value", "01 fe")
	b.save()
	node.holds(t, "large", "\x01\xfe")
}

func TestTheKeyboardAloneEditsAKey(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/a", "")
	node.do(t, "PUT /v1/kv/b", "")
	b.counts("#keys tr", 2)
	b.press("/" + kb.Backspace + "b") // chromedp types a character even if its keydown was taken.
	b.counts("#keys tr", 1)
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.sees("#key", "b")
	b.press("typed" + kb.Tab + kb.Enter)
	b.sees("#keys td", "5 B")
	node.holds(t, "b", "typed")
	b.until(`document.activeElement.matches("#keys button")`) // Though its row has changed.
}

// putMany writes 125 keys in one update.
func putMany(first int) string {
	var puts []string
	for i := range 125 {
		puts = append(puts, fmt.Sprintf(`{"op":"put","key":"k/%06d","value":"v"}`, first+i))
	}
	return `{"then":[` + strings.Join(puts, ",") + `]}`
}

func (a api) putAHundredThousand(t testing.TB) {
	for first := 0; first < 100_000; first += 125 {
		a.do(t, "POST /v1/txn", putMany(first))
	}
}

// overwrite writes the first 500 keys at full speed, until rest is called or its
// time is up.
func (a api) overwrite(limit time.Duration) (rest func()) {
	ctx, stop := context.WithTimeout(context.Background(), limit)
	var load sync.WaitGroup
	for writer := range 4 {
		load.Go(func() {
			for body := putMany(125 * writer); ctx.Err() == nil; {
				_, _, _ = a.try("POST /v1/txn", body) // Refusals are part of a full load.
			}
		})
	}
	return func() { stop(); load.Wait() }
}

func TestAHundredThousandKeysArePagedUnderLoad(t *testing.T) {
	b, node := openKeys(t)
	node.putAHundredThousand(t)
	rest := node.overwrite(patience)
	defer rest()
	b.sees("#feed-state", "Busy")
	b.click("#keys-view .next")
	b.sees("#keys tr:first-child", "k/000050")
	b.counts("#keys tr", 50)
	b.click("#keys-view .previous")
	b.sees("#keys tr:first-child", "k/000000")
	b.counts("#changes li", 14)

	// Changes that were skipped leave no row behind.
	rest()
	node.do(t, "DELETE /v1/kv?prefix=k/00", "")
	b.sees("#keys tr:first-child", "k/010000")
	b.fill("#keys-view .prefix input", "k/09999")
	b.counts("#keys tr", 10)
	b.sees("#feed-state", "Live")
}
