package node

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// An erasure begins with that check, which takes minutes for a large file.
func TestTheCheckOfTheStoreCountsAsHeadway(t *testing.T) {
	n := &Node{life: t.Context(), disk: &disk{store: memdisk.Open(t, new(memdisk.Disk))}}
	n.care.stage, n.care.movedAt = gossip.Erasing, time.Now().Add(-maxStandstill)
	testkit.Must(t, n.verify())
	if n.care.shown().Stage != gossip.Erasing {
		t.Error("the node seems to stand still")
	}
}
