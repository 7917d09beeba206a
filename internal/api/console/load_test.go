package console_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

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
	b.click("#keys .folder a")
	b.counts("#keys tr", 50)
	b.click("#keys-view .next")
	b.sees("#keys tr:first-child", "000050")
	b.counts("#keys tr", 50)
	b.click("#keys-view .previous")
	b.sees("#keys tr:first-child", "000000")
	b.counts("#changes li", 14)

	rest()
	node.do(t, "DELETE /v1/kv?prefix=k/00", "")
	b.sees("#keys tr:first-child", "010000")
	b.fill("#keys-view .prefix input", "k/09999")
	b.counts("#keys tr", 10)
	b.sees("#feed-state", "Live")
}
