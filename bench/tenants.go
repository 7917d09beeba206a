package main

import (
	"context"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var tenantsSuite = suite{
	name: "tenants", about: "-tenants write and watch lightly while one more floods, beside etcd",
	rounds: 1, run: runTenants, workloads: system.Floods(),
}

func runTenants(ctx context.Context, b *bench) error {
	rows := b.duel("Tenants beside a flooder, through etcd's client")
	rows.Note = fmt.Sprintf("Three nodes. Each of %d users has a prefix, a connection and a lease of 5 s, and puts a key five times a second and watches it. "+
		"The flooder is one more user, with %s keys, and uses all three nodes. A latency counts from when the put was due.", b.tenants, report.Count(b.keys))
	b.inTurn(ctx, "tenants", system.Setup{Nodes: 3}, func(s subject) error {
		tenancy, err := system.NewTenancy(ctx, s.target, b.tenants, b.keys)
		if err != nil {
			return err
		}
		defer tenancy.Close()
		for _, flood := range system.Floods() {
			if !b.workloads.has(flood) {
				continue
			}
			found, err := tenancy.Endure(ctx, flood, b.warmUp, b.duration)
			if err != nil {
				return err
			}
			rows.set(flood+": p99 of the others' puts", s, report.Time(found.PutP99))
			rows.set(flood+": p99 until their events", s, report.Time(found.EventP99))
			rows.set(flood+": their failed calls, and lost leases", s, fmt.Sprintf("%d, %d", found.Failed, found.LostLeases))
			rows.set(flood+": the flooder's calls a second", s, report.Rate(float64(found.Flooded)/(b.warmUp+b.duration).Seconds()))
			if s.name == viaEtcd && found.Failed+found.LostLeases > 0 {
				b.fail(ctx, flood, fmt.Errorf("%d calls of the others failed, and %d leases were lost: %w", found.Failed, found.LostLeases, found.Cause))
			}
			select { // What the flooder has left under way ends meanwhile.
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
		return nil
	})
	return nil
}
