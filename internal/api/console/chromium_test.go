package console_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var stopChromium = func() {}

// chromium is one browser for all tests, whose nodes are different origins to it.
var chromium = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.IgnoreCertErrors,
		// Nobody sees the windows, whose own parts would cost more than the pages.
		chromedp.DisableGPU, chromedp.Flag("renderer-process-limit", "2"), chromedp.Flag("force-prefers-reduced-motion", true),
		chromedp.Flag("disable-features", "InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,SpareRendererForSitePerProcess,Translate"),
		// The browser itself must not call home.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	stopChromium = func() { closeTab(); stop() }
	return ctx, chromedp.Do(ctx)
})

func TestMain(m *testing.M) {
	// The tests mostly wait for a page's timers. The command line may still say otherwise.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	defer func() { stopChromium() }()
	m.Run()
}

// A chromeTab can also do what only Chromium's protocol offers.
type chromeTab struct {
	*tab
	ctx context.Context
}

func open(t testing.TB, url string) *chromeTab {
	t.Helper()
	needs(t, "chromium")
	browser, err := chromium()
	must(t, err)
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(ctx))
	b := &chromeTab{ctx: ctx}
	call(t, ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchdog})
	call(t, ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.tab = newTab(t, devtools{ctx})
	b.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(url))
	return b
}

func call[P, R any](t testing.TB, ctx context.Context, command cdp.Command[P, R], params P) {
	t.Helper()
	_, err := chromedp.Call(ctx, command, params)
	must(t, err)
}

func run[T any](ctx context.Context, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *chromeTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b.ctx, chromedp.Steps(steps...))
	must(b.t, err)
}

func (b *chromeTab) prefer(feature, value string) {
	b.t.Helper()
	call(b.t, b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-" + feature, Value: value}}})
}

var phone = chromedp.EmulateViewport(360, 640, chromedp.EmulateMobile, chromedp.EmulateTouch)

// tapBurst taps one place again and again, and puts there each of the elements in turn, once it has
// appeared. Time stops, so the taps are quick on any machine.
func (b *chromeTab) tapBurst(selectors ...string) {
	b.t.Helper()
	b.eval(moveAway)
	b.eval(`(performance.now = () => 0, window.taps = 0, addEventListener("click", () => taps++, true), document.adoptedStyleSheets = [new CSSStyleSheet()])`)
	for tapped, selector := range selectors {
		b.eval(`document.adoptedStyleSheets[0].replaceSync(%q)`, selector+" { position: fixed; left: 90px; top: 290px; z-index: 1 }")
		b.until(`document.elementFromPoint(100, 300).matches(%q)`, selector)
		call(b.t, b.ctx, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: 100, Y: 300}}})
		call(b.t, b.ctx, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}})
		b.until(`taps > %d`, tapped)
	}
}

// shoot saves a screenshot, if CONSOLE_SCREENSHOTS names a directory for them.
func (b *chromeTab) shoot(name string) {
	b.t.Helper()
	if dir := os.Getenv("CONSOLE_SCREENSHOTS"); dir != "" {
		png, err := run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644))
	}
}

// devtools is the remote of a tab of Chromium.
type devtools struct{ ctx context.Context }

func (d devtools) evaluate(expression string) (string, error) {
	return run(d.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
}

func (d devtools) clickAt(x, y int) error {
	_, err := run(d.ctx, chromedp.MouseClickXY(float64(x), float64(y)))
	return err
}

// press sends a character with its key, so that a page which takes the key gets no character.
func (d devtools) press(keys string) error {
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			if _, err := chromedp.Call(d.ctx, input.DispatchKeyEvent, event); err != nil {
				return err
			}
		}
	}
	return nil
}
