package console_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

const markup = `<img src=x onerror=alert(1)>`

func openKeys(t *testing.T) (*chromeTab, api) {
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

// agree answers yes by the keyboard, which need not wait out a double tap.
func (b *tab) agree() {
	b.t.Helper()
	b.until(`document.querySelector("#confirm:not([aria-busy=true]) #agree").checkVisibility()`)
	b.eval(`document.querySelector("#agree").focus()`)
	b.press(kb.Enter)
}

func TestOddKeysAreCreatedEditedAndDeleted(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	b.click("#folders")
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
		b.agree()
		b.counts("dialog, #keys tr", 0)
	}
	b.sees("#changes li", "deleted"+markup)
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
		node.expires(t, key, time.Hour)
	}
	b.sees("#keys .tag", "in 60 min")

	b.edit("windows")
	b.press(kb.Home + "0") // The byte order mark stays in front.
	b.eval("document.activeElement.setSelectionRange(99, 99)")
	b.press("c" + kb.Enter)
	b.save()
	node.holds(t, "windows", "\ufeff0a\r\nb\r\nc\r\n")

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
	b.press("/b")
	b.counts("#keys tr", 1)
	b.press(strings.Repeat(kb.Tab, 4) + kb.Enter)
	b.sees("#key", "b")
	b.press("typed" + kb.Tab + kb.Enter)
	b.sees("#keys td", "5 B")
	node.holds(t, "b", "typed")
	b.until(`document.activeElement.matches("#keys button")`) // Though its row has changed.
}

func TestTheTTLFieldReadsWhatTheConsolePrints(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	b.click("#new-key")
	b.fill("#key", "k"+kb.Enter+"v") // Enter moves on to the value.
	b.fill("#ttl", "5"+kb.Enter)
	b.sees("#editor-error", "with a unit")
	b.fill("#ttl", "90 days"+kb.Enter)
	b.sees("#editor-error", "too long: a time to live is from 100 ms to 30 days")
	b.fill("#ttl", "5 min")
	b.counts("#editor-error", 0)
	b.save()
	node.holds(t, "k", "v")
	node.expires(t, "k", 5*time.Minute)

	b.edit("k")
	b.sees("#ttl", "5 min")
	first := b.eval(`document.querySelector("#editor-facts").textContent`)
	b.until(`((now) => now.includes("expires in") && now !== %q)(document.querySelector("#editor-facts").textContent)`, first)
	b.fill("#ttl", b.eval(`document.querySelector("#ttl").placeholder`))
	b.save()
	node.expires(t, "k", 0)

	if misread := b.eval(`Promise.all([import("./console/ttl.js"), import("./console/format.js")]).then(([{ parseTTL, formatTTL }, { duration }]) =>
		[101, 1500, 9e4, 3e5, 54e5, 9e6, 216e6, 2592e6].filter((ms) => parseTTL("in " + duration(ms / 1000)) !== ms || parseTTL(formatTTL(ms - 1)) !== ms - 1))`); misread != "" {
		t.Errorf("these times, in ms, are not read back: %s", misread)
	}
}

func TestKeysThatAreNotTextAreListedAndEdited(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/%FF/%C3%A9%FE", "old")
	b.sees("#keys .folder", `\xff/not text`)
	b.click("#keys .folder a")
	b.sees("#keys tr", `é\xfenot text`)
	b.click("#keys button")
	b.sees("#value", "old")
	b.reload()
	b.sees("#editor-facts", "not text")
	b.fill("#value", "new")
	b.save()
	node.holds(t, "%FF/%C3%A9%FE", "new")
	b.sees("#changes", `changed\xff/é\xfe`)
}

func TestANewKeyLandsInItsFolderWhateverItsName(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	for _, folder := range []string{"a%0Ab/", "%FF%0D/", "a%5Cx0ab/"} {
		b.eval(`location.hash = "#keys?prefix=%s"`, folder)
		b.counts("#keys tr", 0)
		b.click("#new-key")
		b.sees("#key", `\x`)
		b.press(kb.End + "k" + kb.Enter + "v")
		b.save()
		node.holds(t, folder+"k", "v")
		b.press("/" + kb.End + "k")
		b.until(`location.hash.toUpperCase() === "#keys?prefix=%sk".toUpperCase()`, folder)
		b.counts("#keys tr", 1)
	}
}

func TestAnOpenKeyTellsOfItsRenewalAndItsEnd(t *testing.T) {
	t.Parallel()
	b, node := openKeys(t)
	node.do(t, "PUT /v1/kv/k?ttl=5m", "")
	b.sees("#keys td", "empty")
	b.edit("k")
	node.do(t, "PUT /v1/kv/k?ttl=90m", "")
	b.sees("#editor-facts", "written since")
	b.sees("#editor-facts", "expires in 1 h")
	node.do(t, "PUT /v1/kv/k?ttl=100ms", "")
	b.sees("#editor-facts", "has expired or been deleted")
}
