package service

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A member of the second release would answer with the keys, which nothing has held against the grant to read.
func TestADeleteOfARangeCannotAskForItems(t *testing.T) {
	f := newFixture(t)
	f.want(BadRequest, txn(command.Op{Kind: command.Delete, Span: kv.Data.All(), Report: command.Report{Items: true}}))
}
