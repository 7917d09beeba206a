package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/client"
)

var historySuite = suite{
	name: "history", about: "past reads, a key's history and a large delete, among ten times the keys",
	rounds: 3, client: viaHTTP, run: runHistory, workloads: []string{"past-get", "past-page", "quiet-key", "large-delete"},
}

const (
	pageKeys = 500
	quietKey = "quiet"
)

// A fullHistory is a cluster whose history has been filled with writes to random keys.
type fullHistory struct {
	*bench
	cluster *system.Latchkey
	data    load.Dataset
	rows    findings
	// early is a revision near the start of every node's history.
	early client.Revision
}

func runHistory(ctx context.Context, b *bench) error {
	return b.withCluster(ctx, system.Setup{Nodes: 3}, func(cluster *system.Latchkey) error {
		h := &fullHistory{bench: b, cluster: cluster, data: dataset(10 * b.keys)}
		h.rows = b.findings(report.Count(h.data.Keys) + " keys and a full history")
		if err := b.preload(ctx, "latchkey", cluster.OverGo(), h.data, 0); err != nil {
			return err
		}
		memory, err := proc.Peak(cluster.PIDs(), func() error { return h.fill(ctx) })
		if err != nil {
			return err
		}
		h.rows.memory("RssAnon while the history fills", memory.Anon)
		if err := h.warm(ctx); err != nil {
			return err
		}
		for i, measure := range []func(context.Context) error{h.pastGet, h.pastPage, h.quietKey, h.largeDelete} {
			if name := []string{"past-get", "past-page", "quiet-key", "large-delete"}[i]; b.workloads.has(name) {
				b.fail(ctx, name, measure(ctx))
			}
		}
		return nil
	})
}

// revisions returns the lowest revision that every node can read, and the latest.
func (h *fullHistory) revisions(ctx context.Context) (oldest, latest client.Revision, err error) {
	for _, node := range h.cluster.HTTP {
		status, err := system.Decode[client.Status](ctx, node, http.MethodGet, "/v1/status")
		if err != nil {
			return 0, 0, err
		}
		oldest, latest = max(oldest, status.OldestRevision), max(latest, status.Revision)
	}
	return oldest, latest, nil
}

// fill overwrites random keys until the history holds nothing else, but for a few changes
// to the quiet key.
func (h *fullHistory) fill(ctx context.Context) error {
	oldest, loaded, err := h.revisions(ctx)
	latest := loaded
	for ; err == nil && oldest < loaded; oldest, latest, err = h.revisions(ctx) {
		if err := h.cluster.Go[0].Put(ctx, quietKey, nil); err != nil {
			return err
		}
		if _, err := load.Run(ctx, h.cluster.OverGo(), load.Put(h.data, h.data.Callers()/4), load.Plan{Window: load.For(h.duration)}); err != nil {
			return err
		}
	}
	// Flushes, and the updates that forget receipts, go on trimming a little.
	h.early = oldest + (latest-oldest)/20
	return err
}

// warm has the node that will be read list everything at the early revision. The reads
// then measure that node, and not whether the system has kept its file in memory.
func (h *fullHistory) warm(ctx context.Context) error {
	const keysPerList = 1000
	for first := 0; first < h.data.Keys; first += keysPerList {
		path := fmt.Sprintf("/v1/kv?prefix=%s&after=%s&limit=%d&revision=%d", h.data.Prefix, h.data.Key(first), keysPerList, h.early)
		if _, err := h.cluster.HTTP[0].Call(ctx, http.MethodGet, path, nil); err != nil {
			return err
		}
	}
	return nil
}

// beside measures a read of the present and the same read of an early revision, by turns.
func (h *fullHistory) beside(ctx context.Context, name string, callers int, path func(key string) string) (past, present load.Summary) {
	for range h.rounds {
		for _, when := range []struct{ name, query string }{{"present", "consistency=lease"}, {"past", fmt.Sprint("revision=", h.early)}} {
			h.measure(ctx, name, h.ours(when.name, h.cluster), load.Repeat(callers, func(ctx context.Context) error {
				key := h.data.Key(rand.IntN(h.data.Keys - pageKeys))
				_, err := h.cluster.HTTP[0].Call(ctx, http.MethodGet, path(key)+when.query, nil)
				return err
			}), h.plan())
		}
	}
	return h.summary(name, "past"), h.summary(name, "present")
}

func (h *fullHistory) pastGet(ctx context.Context) error {
	past, present := h.beside(ctx, "get", manyCallers, func(key string) string { return "/v1/kv/" + key + "?" })
	h.rows.share("Reads of one key early in the history, over present ones", past, present)
	return nil
}

func (h *fullHistory) pastPage(ctx context.Context) error {
	past, present := h.beside(ctx, "page", 1, func(key string) string {
		return fmt.Sprintf("/v1/kv?prefix=%s&after=%s&limit=%d&", h.data.Prefix, key, pageKeys)
	})
	h.rows.Add(fmt.Sprintf("A page of %d keys early in the history", pageKeys), report.Time(past.P50)+" beside "+report.Time(present.P50))
	return nil
}

// beneathWrites runs a measurement while many callers write.
func (h *fullHistory) beneathWrites(ctx context.Context, data load.Dataset, measure func(context.Context) error) (load.Result, error) {
	return load.Run(ctx, h.cluster.OverGo(), load.Put(data, manyCallers), load.Plan{WarmUp: h.warmUp, Window: measure})
}

func (h *fullHistory) quietKey(ctx context.Context) error {
	var reads load.Result
	_, err := h.beneathWrites(ctx, h.data, func(ctx context.Context) (err error) {
		reads, err = load.Run(ctx, h.cluster.OverHTTP(), load.Repeat(1, func(ctx context.Context) error {
			page, err := system.Decode[struct{ Items []struct{} }](ctx, h.cluster.HTTP[0], http.MethodGet, "/v1/history?key="+quietKey)
			if err == nil && len(page.Items) == 0 {
				return fmt.Errorf("the history of %q is empty", quietKey)
			}
			return err
		}), h.plan())
		return err
	})
	h.rows.Add("History of a quiet key among busy ones, p99", report.Time(reads.P99))
	return err
}

func (h *fullHistory) largeDelete(ctx context.Context) error {
	epoch, err := h.cluster.Epoch(ctx)
	if err != nil {
		return err
	}
	var took, purged time.Duration
	node := h.cluster.HTTP[0]
	writes, err := h.beneathWrites(ctx, load.NewDataset("other-", 1000, valueBytes), func(ctx context.Context) error {
		began := time.Now()
		answer, err := system.Decode[client.Deletion](ctx, node, http.MethodDelete, "/v1/kv?prefix="+h.data.Prefix)
		took = time.Since(began)
		if err == nil && answer.Count != h.data.Keys {
			return fmt.Errorf("%d of %d keys were deleted", answer.Count, h.data.Keys)
		}
		// A list passes over the deleted keys until they are purged.
		const quick = 5 * time.Millisecond
		for listed := time.Hour; err == nil && listed > quick; listed = time.Since(began) {
			_ = load.Sleep(ctx, time.Second)
			began = time.Now()
			_, err = node.Call(ctx, http.MethodGet, "/v1/kv?consistency=stale&prefix="+h.data.Prefix, nil)
			purged += time.Second + time.Since(began)
		}
		return err
	})
	if err != nil {
		return err
	}
	after, err := h.cluster.Epoch(ctx)
	h.rows.Add("Deleting all the keys at once", fmt.Sprintf("%s; other writes pause for %s; lists are quick again after %s; %d view changes",
		report.Time(took), report.Time(writes.Pause), report.Time(purged), after-epoch))
	h.rows.memory("RssAnon meanwhile", writes.Memory.Anon)
	return err
}
