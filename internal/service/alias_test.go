package service

import (
	"strconv"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// The attempts are submitted together, so the second is decided while the first is pending.
func TestARetryUnderOtherGrantsWaitsForTheFirstAttempt(t *testing.T) {
	f := newFixture(t)
	for round := range 20 {
		var calls [2]call
		ready := make(chan int, len(calls))
		for i := range calls {
			calls[i].Operation = Operation{Command: &command.Single{Op: command.Op{Kind: command.Add, Key: "a/n", By: 1}}, IdempotencyKey: strconv.Itoa(round)}
			calls[i].written = "a/n"
		}
		f.node.Submit(calls[0].write(auth.NewCaller("app", auth.Grant{Prefix: "a/"}), 0, ready), calls[1].write(auth.NewCaller("app"), 1, ready))
		<-ready
		<-ready
		if first, second := calls[0].flight.answer, calls[1].flight.answer; first.Revision == 0 || first.Revision != second.Revision {
			t.Fatalf("round %d: the answers are %+v and %+v", round, first, second)
		}
	}
}
