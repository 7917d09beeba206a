package httpapi

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service"
)

func TestAReadTrustsTheClockOnlyIfItAsksTo(t *testing.T) {
	for query, want := range map[string]node.Consistency{"": node.Quorum, "consistency=quorum": node.Quorum, "consistency=lease": node.Lease} {
		var op service.Operation
		if p := (&Request{Kind: Get, Name: "k", RawQuery: query}).Parse(&op); p != nil || op.Read.Consistency != want {
			t.Errorf("%q gives consistency %d and problem %v; want %d", query, op.Read.Consistency, p, want)
		}
	}
}
