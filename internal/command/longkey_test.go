package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestLongKeysWaitForTheNewRules(t *testing.T) {
	long := Op{Kind: Put, Key: strings.Repeat("k", 1025)}
	wide := []Op{long}
	for i := range maxLockedNames {
		wide = append(wide, Op{Kind: Put, Key: fmt.Sprint(i)})
	}
	for what, c := range map[string]Command{
		"a put":                &Single{Op: long},
		"a nested transaction": &Txn{Else: []Op{{Kind: Nest, Txn: &Txn{Then: []Op{long}}}}},
		"a wide transaction":   &Txn{Then: wide},
	} {
		t.Run(what, func(t *testing.T) {
			w, write := newWorld(t), Write{Command: c}
			for rules, want := range map[kv.Rules]Refusal{kv.OldRules: NeedsUpgrade, kv.NewRules: Accepted} {
				w.equal(write.Decide(Env{Records: w, Revision: 1, RoomBytes: w.room, Rules: rules}).Answer.Refusal, want)
			}
		})
	}
}
