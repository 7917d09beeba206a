package httpapi

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/service"
)

func TestAReadTrustsTheClockOnlyIfItAsksTo(t *testing.T) {
	for query, want := range map[string]service.Consistency{"": service.QuorumRead, "consistency=quorum": service.QuorumRead, "consistency=lease": service.LeaseRead} {
		var op service.Operation
		if p := (&Request{Kind: Get, Name: "k", RawQuery: query}).Parse(&op); p != nil || op.Read.Consistency != want {
			t.Errorf("%q gives consistency %d and problem %v; want %d", query, op.Read.Consistency, p, want)
		}
	}
}
