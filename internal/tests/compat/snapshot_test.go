package compat

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

var snapshots = flag.Bool("snapshots", false, "have each release load the other's snapshot")

// The nodes keep so little history that an empty one needs a snapshot.
func TestEachReleaseTakesTheOthersSnapshot(t *testing.T) {
	if !*snapshots {
		t.Skip("builds two releases and restarts six nodes; pass -snapshots, as CI does")
	}
	m := startMixture(t, localcluster.Settings{"storage.history": "1MiB"})
	follower := m.Node(4)
	value := func(i int) []byte { return bytes.Repeat(fmt.Append(nil, i%10), 100<<10) }
	copies := func(binary string) {
		var revisions []client.Revision
		voter := connect(t, m.Node(1).URL())
		must(t, localcluster.Poll(m.ctx, m.Nodes, func() error {
			for range 20 {
				r, err := voter.Put(m.ctx, "large", value(len(revisions)))
				must(t, err)
				revisions = append(revisions, r)
			}
			for _, n := range m.Nodes[:3] {
				if status, err := connect(t, n.URL()).Status(m.ctx); err != nil || status.OldestRevision <= revisions[0] {
					return fmt.Errorf("node %d still has all of the history (%w)", n.ID, err)
				}
			}
			return nil
		}))
		last := len(revisions) - 1
		must(t, follower.Stop())
		must(t, os.RemoveAll(follower.DataDir))
		m.Config.Binary = binary
		must(t, m.Start(m.ctx))
		m.exercise()
		expect(t, "having copied a snapshot", strings.Contains(follower.Log(), "copied a snapshot"), true)

		c := connect(t, follower.URL())
		for i := last - 2; i <= last; i++ {
			item, err := c.Get(m.ctx, "large", client.AtRevision(revisions[i]))
			must(t, err)
			expect(t, "a past value being whole", bytes.Equal(item.Value, value(i)), true)
		}
		for event, err := range c.Watch(m.ctx, "large", client.After(revisions[last-1])) {
			must(t, err)
			expect(t, "a value in the history being whole", bytes.Equal(event.Changes[0].Value, value(last)), true)
			break
		}
	}

	copies(m.present)

	for _, n := range m.Nodes[:3] {
		n.Settings["storage.history_age"] = "0s"
		m.restart(n, m.present)
	}
	copies(m.released)
}
