package console_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

const patience = 30 * time.Second

// watchdog notes every script error and every breach of the policy.
const watchdog = `window.faults = [];
	addEventListener("error", (e) => faults.push(e.message));
	addEventListener("unhandledrejection", (e) => faults.push(String(e.reason?.stack)));
	addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective));`

// A tab is a browser of its own. Its test fails if the page has had a fault.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func open(t testing.TB, url string) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs chromium:", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium),
		// The browser itself must not call home.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	if _, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchdog}); err != nil {
		t.Fatal(err)
	}
	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(url))
	t.Cleanup(func() {
		if faults := b.eval(`faults.join("\n")`); faults != "" {
			t.Errorf("the page had faults:\n%s", faults)
		}
	})
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := run(b, chromedp.Steps(steps...)); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	result, err := run(b, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return result
}

func (b *tab) eventually(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s. The page says:\n%s", what, b.eval("document.body.innerText"))
		}
	}
}

// until waits for an expression to be true.
func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	b.eventually(expression, func() bool {
		holds, err := run(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && holds // It may well fail while the page loads.
	})
}

// sees waits until a visible element has the text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && (e.value || e.textContent).includes(%q))`, selector, text)
}

func (b *tab) counts(selector string, n int) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).length === %d`, selector, n)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.until(`document.querySelector(%q).checkVisibility()`, selector)
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.click(selector)
	b.eval("document.activeElement.select()")
	b.press(text)
}

// shoot saves a screenshot, if CONSOLE_SCREENSHOTS names a directory for them.
func (b *tab) shoot(name string) {
	b.t.Helper()
	dir := os.Getenv("CONSOLE_SCREENSHOTS")
	if dir == "" {
		return
	}
	png, err := run(b, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// An api is a node's URL, for acting behind the page's back.
type api string

func (a api) try(line, body string) (int, string, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, string(a)+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.SetBasicAuth("", adminToken)
	response, err := (&http.Client{Timeout: 3 * patience}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, string(answer), err
}

func (a api) do(t testing.TB, line, body string) string {
	t.Helper()
	status, answer, err := a.try(line, body)
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s: %d %s %v", line, status, answer, err)
	}
	return answer
}

func (a api) holds(t testing.TB, escapedKey, want string) {
	t.Helper()
	if got := a.do(t, "GET /v1/kv/"+escapedKey, ""); got != want {
		t.Fatalf("%s holds %.80q; want %.80q", escapedKey, got, want)
	}
}
