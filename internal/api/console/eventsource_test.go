package console_test

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// The console opens no stream. This is for the pages that users write.
func TestAnEventSourceResumesThroughAnOutage(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	b := open(t, c.URL(0)+"/healthz")
	b.eval(`(() => {
		window.seen = [], window.refusals = 0, window.source = new EventSource("/v1/watch?key=k");
		source.onmessage = (e) => seen.push(JSON.parse(e.data).changes[0].value);
		source.onerror = (e) => e.data && refusals++;
	})()`)
	b.until(`source.readyState === EventSource.OPEN`)
	api(c.URL(0)).do(t, "PUT /v1/kv/k", "before")

	c.Stop(1)
	b.until(`refusals >= 2`) // The first ends the stream, and the second answers a reconnect.
	c.Restart(1)
	c.WaitReady()
	api(c.URL(1)).do(t, "PUT /v1/kv/k", "after")
	b.until(`seen.join() === "before,after"`)
}
