package names

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/fakedns"
)

func TestANameOutlastsItsNameservers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dns fakedns.Resolver
		book := NewBook(t.Context(), &dns)
		check := func(when, want string, wait time.Duration) {
			t.Helper()
			began := time.Now()
			addrs, err := book.Lookup(t.Context(), "kv.test")
			got := fmt.Sprint(addrs)
			if err != nil {
				got = err.Error()
			}
			if got != want || time.Since(began) != wait {
				t.Errorf("%s: got %q after %v, want %q after %v", when, got, time.Since(began), want, wait)
			}
			time.Sleep(lookupTimeout + time.Second) // Lets the lookup end.
		}
		check("before it exists", "lookup kv.test: no such host", 0)

		dns.Point("kv.test", "::1", "127.0.0.1")
		dns.Delay(5 * time.Second)
		check("with a silent first nameserver", "lookup kv.test: no such host", patience)
		check("once the second has answered", "[127.0.0.1 ::1]", 0)

		dns.Delay(time.Hour)
		check("with all silent", "[127.0.0.1 ::1]", 0)
		dns.Delay(time.Second)
		dns.Point("kv.test")
		check("after a timeout", "[127.0.0.1 ::1]", 0)
		dns.Point("kv.test", "127.0.0.2")
		check("after a denial", "[127.0.0.1 ::1]", 0)
		check("after a move", "[127.0.0.2]", 0)
	})
}

func TestAFullBookKeepsTheNamesInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dns fakedns.Resolver
		book := NewBook(t.Context(), &dns)
		dns.Point("kv.test", "127.0.0.1")
		for i := range 2 * maxNames {
			if _, err := book.Lookup(t.Context(), "kv.test"); err != nil {
				t.Fatal(err)
			}
			dns.Point("kv.test")
			time.Sleep(time.Second)
			_, _ = book.Lookup(t.Context(), fmt.Sprint("other", i, ".test"))
		}
		if len(book.entries) != maxNames {
			t.Errorf("the book has %d names", len(book.entries))
		}
	})
}
