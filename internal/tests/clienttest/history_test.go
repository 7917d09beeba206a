package clienttest

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// fill puts so many keys under a prefix.
func fill(t *testing.T, c *client.Client, prefix string, keys int) (last client.Revision) {
	var ops []client.Op
	for i := range keys {
		ops = append(ops, client.OpPut(fmt.Sprintf("%s%05d", prefix, i), []byte("v")))
	}
	for part := range slices.Chunk(ops, 1000) {
		last = testkit.Value(c.Txn(bounded(t), client.Txn{Then: part})).Revision
	}
	return last
}

func TestAListStaysAtOneRevisionWhileItsKeysAreDeleted(t *testing.T) {
	t.Parallel()
	const keys = 5000 // So many are deleted by a tombstone.
	c, ctx := connect(t, testcluster.Start(t, 1).URL(0)), bounded(t)
	filled, seen := fill(t, c, "p/", keys), 0
	for item, err := range c.List(ctx, "p/") {
		check(t, err)
		equal(t, item.AsOf, filled)
		seen++
		if seen == 1 {
			result := testkit.Value(c.Txn(ctx, client.Txn{Then: []client.Op{client.OpDeletePrefix("p/"), client.OpPut("p/\xff", nil)}}))
			equal(t, result.Results[0].Count, keys)
		}
	}
	equal(t, seen, keys)
	equal(t, testkit.Value(pull(t, c.List(ctx, "p/"))()).Key, "p/\xff")
	equal(t, string(testkit.Value(c.Get(ctx, "p/04999", client.AtRevision(filled))).Value), "v")

	event := testkit.Value(pull(t, c.WatchPrefix(ctx, "p/", client.After(filled), client.Previous()))())
	equal(t, len(event.Changes), keys+1)
	equal(t, event.Changes[keys].Previous.Version, 1)
}

func TestAListFailsWhenTheHistoryRunsOut(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	filled := fill(t, connect(t, node), "p/", 1500)
	c, ctx := connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("revision") {
			refuse(http.StatusGone, "history_gone")(w, r)
		} else {
			relay(node)(w, r)
		}
	})), bounded(t)
	var ends []error
	for _, err := range c.List(ctx, "p/") {
		ends = append(ends, err)
	}
	equal(t, len(ends), 1001)
	wantError(t, ends[1000], client.ErrHistoryGone)
	wantError(t, errorOf(pull(t, c.List(ctx, "p/", client.AtRevision(filled)))()), client.ErrHistoryGone)
}

func TestHistoryAndFolders(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, testcluster.Start(t, 1).URL(0)), bounded(t)
	const adds = 150 // More than a page.
	for range adds {
		testkit.Value(c.Add(ctx, "d/n", 1))
	}
	want := adds - 1
	for u, err := range c.History(ctx, "d/n", client.Before(testkit.Value(c.Get(ctx, "d/n")).Revision)) {
		check(t, err)
		equal(t, string(u.Changes[0].Value), fmt.Sprint(want))
		equal(t, u.Changes[0].Previous == nil, want == 1)
		equal(t, time.Since(u.Time).Abs() < time.Hour, true)
		want--
	}
	equal(t, want, 0)

	testkit.Value(c.Put(ctx, "e", nil))
	testkit.Value(c.Put(ctx, "\xff/a", nil))
	var names []string
	for item, err := range c.List(ctx, "", client.Separator("/")) {
		check(t, err)
		names = append(names, fmt.Sprint(item.Key, item.Folder))
	}
	equal(t, fmt.Sprint(names), "[d/true efalse \xff/true]")
}
