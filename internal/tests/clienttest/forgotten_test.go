package clienttest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// The node loses the answer to each write's first attempt, and has forgotten it by the next.
func TestRepeatsSayWhenTheyFirstLeftAndEndOnceThatIsTooLongAgo(t *testing.T) {
	t.Parallel()
	const callers = 8
	for _, warm := range []bool{false, true} {
		var seen sync.Map
		var batched, alone atomic.Int64
		began := time.Now()
		c := connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/kv/warm" {
				w.Header().Set("Latchkey-Revision", "77")
				w.Header().Set("Etag", `"77"`)
				return
			}
			keys, inBatch := []string{r.Header.Get("Idempotency-Key")}, r.URL.Path == "/v1/batch"
			if inBatch {
				keys = nil
				for frame := range strings.SplitSeq(strings.TrimSpace(string(testkit.Value(io.ReadAll(r.Body)))), "\n\n") {
					keys = append(keys, strings.Fields(frame)[3])
				}
			}
			age, _ := time.ParseDuration(r.Header.Get("Idempotency-Age"))
			told := warm && r.Header.Get("Idempotency-Since") == "77" || age > 0 && age <= time.Since(began)+time.Millisecond
			repeats := true
			for _, key := range keys {
				_, repeat := seen.LoadOrStore(key, true)
				if repeats = repeats && repeat; repeat && !told {
					t.Errorf("a repeat has the headers %v", r.Header)
				}
			}
			time.Sleep(5 * time.Millisecond) // So that other calls gather.
			const refusal = `{"code":"outcome_unknown","detail":"forgotten","final":true}`
			switch {
			case !repeats:
				hangUp(w, r)
			case inBatch:
				batched.Add(1)
				for i := range keys {
					fmt.Fprintf(w, "%d 504 %d 0 0\n%s\n", i, len(refusal), refusal)
				}
			default:
				alone.Add(1)
				w.WriteHeader(http.StatusGatewayTimeout)
				fmt.Fprint(w, refusal)
			}
		}))
		ctx := bounded(t)
		for batched.Load() == 0 || alone.Load() == 0 {
			if warm {
				testkit.Value(c.Put(ctx, "warm", nil))
			}
			failures := make(chan error, callers)
			for range callers {
				go func() { failures <- errorOf(c.Add(ctx, "n", 1)) }()
			}
			for range callers {
				wantError(t, <-failures, client.ErrOutcomeUnknown)
			}
			check(t, ctx.Err())
		}
	}
}
