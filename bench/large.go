package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var largeSuite = suite{
	name: "large", about: "writes at a tenth of -mib and at all of it, beside etcd; then a cold start and a catch-up",
	rounds: 1, run: runLarge, workloads: []string{"rate", "cold", "catch-up"},
}

// largeValueBytes makes 8 GiB a million keys.
const largeValueBytes = 8 << 10

func runLarge(ctx context.Context, b *bench) error {
	rows, setup := b.duel("Large data, through etcd's client"), system.Setup{Nodes: 3, QuotaMiB: 2 * b.mib}
	rows.Note = fmt.Sprintf("Values of 8 KiB, 64 callers and %s of history. A cold start follows SIGKILL, with none of the node's files in the page cache.", b.history)
	if b.lone {
		setup.Nodes = 1
	}
	b.inTurn(ctx, "large", setup, func(s subject) error {
		var data load.Dataset
		for _, bytes := range []int{b.mib << 20 / 10, b.mib << 20} {
			loaded, size := data.Keys, report.Bytes(uint64(bytes))
			data = load.NewDataset("key-", bytes/largeValueBytes, largeValueBytes)
			if err := b.preload(ctx, s.name, s.target, data, loaded); err != nil {
				return err
			}
			if b.workloads.has("rate") {
				for range b.rounds {
					b.measure(ctx, size, s, load.Put(data, manyCallers), b.plan())
				}
				rows.setWrites("Writes over "+size, s, b.summary(size, s.name))
			}
		}
		if s.cluster == nil {
			return nil
		}
		u := &upkeep{bench: b, cluster: s.cluster, data: data}
		if b.workloads.has("cold") {
			b.fail(ctx, "cold", u.measureColdStart(ctx, rows, s))
		}
		if b.workloads.has("catch-up") && !b.lone {
			b.fail(ctx, "catch-up", u.measureChase(ctx, rows, s))
		}
		return nil
	})
	return nil
}

func (u *upkeep) measureColdStart(ctx context.Context, rows duel, s subject) error {
	u.cluster.Nodes[0].Kill()
	if err := proc.Evict(u.cluster.Nodes[0].DataDir); err != nil {
		return err
	}
	took, peak, err := u.revive(ctx)
	if err != nil {
		return err
	}
	rows.set("A cold start", s, report.Time(took))
	rows.set("A cold start: RssAnon", s, report.Bytes(peak.Anon))
	return u.data.Check(ctx, u.cluster.HTTP[0])
}

// measureChase has an empty node catch up, while the others are offered writes at a fixed rate.
func (u *upkeep) measureChase(ctx context.Context, rows duel, s subject) error {
	if err := u.wipe(); err != nil {
		return err
	}
	const copied = "copied a snapshot"
	node, others := u.cluster.Nodes[0], u.cluster.OverEtcd()
	others.Conns, others.PIDs = others.Conns[1:], others.PIDs[1:]
	start, gap, before := time.Now(), time.Second*largeValueBytes/time.Duration(u.flow<<20), strings.Count(node.Log(), copied)
	var offered atomic.Int64
	writes := load.Custom(manyCallers, func(context.Context, load.Target) (load.Call, load.Check, error) {
		return func(ctx context.Context, _, to int) error {
			_ = load.Sleep(ctx, time.Until(start.Add(gap*time.Duration(offered.Add(1))))) // The put reports it too.
			i := rand.IntN(u.data.Keys)
			return others.Conns[to].Put(ctx, u.data.Key(i), u.data.Value(nil, i, 0))
		}, nil, nil
	})
	var took time.Duration
	var peak proc.Memory
	result, err := load.Run(ctx, others, writes, load.Plan{WarmUp: u.warmUp, Window: func(ctx context.Context) (err error) {
		took, peak, err = u.revive(ctx)
		return err
	}})
	if err != nil {
		return err
	}
	rows.set(fmt.Sprintf("A catch-up, with %d MiB/s of writes offered", u.flow), s, report.Time(took))
	rows.set("A catch-up: snapshots", s, report.Count(strings.Count(node.Log(), copied)-before))
	rows.set("A catch-up: MiB/s written", s, report.Rate(result.Rate*largeValueBytes/(1<<20)))
	rows.set("A catch-up: RssAnon", s, report.Bytes(peak.Anon))
	return u.data.Check(ctx, u.cluster.HTTP[0])
}
