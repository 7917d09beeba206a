package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var apiserverSuite = suite{
	name: "apiserver", about: "how long a real Kubernetes pauses when a node freezes; it needs kube-apiserver and its controllers on the PATH",
	rounds: 5, run: runAPIServer, workloads: []string{"leader", "source"},
}

const (
	kubernetesRate = 100
	// longFreeze outlasts the 10 s in which a controller must renew its lease.
	longFreeze = 12 * time.Second
)

// A layout is the node that the API server uses, and a way to find the one that is to freeze.
type layout struct {
	title  string
	own    int
	victim func() (int, error)
}

func runAPIServer(ctx context.Context, b *bench) error {
	table := b.table("The pause in Kubernetes's writes when another node than the API server's freezes", "The API server's node", "Median, worst", "The same without a freeze", "Trials with a failed call")
	table.Note = fmt.Sprintf("%d trials of %s each. The API server takes %d updates of ConfigMaps a second, and as many reads. "+
		"A line appears only if the controller manager and the scheduler have kept their leases.", b.rounds, longFreeze, kubernetesRate)
	if b.workloads.has("leader") {
		b.inTurn(ctx, "leader", system.Setup{Nodes: 3}, func(s subject) error {
			title := map[string]string{viaEtcd: "A voter of Latchkey", etcd: "A member of etcd"}[s.name] + "; the leader freezes"
			return b.freezeUnderKubernetes(ctx, table, s.target, layout{title, 0, func() (int, error) { return system.LeadElsewhere(ctx, s.target, 0) }})
		})
	}
	if !b.workloads.has("source") || !b.systems.has(viaEtcd) {
		return nil
	}
	return b.withCluster(ctx, system.Setup{Nodes: 3, Follower: true, Etcd: true}, func(c *system.Latchkey) error {
		return b.freezeUnderKubernetes(ctx, table, c.OverEtcd(), layout{"A follower of Latchkey; its source freezes", 3, func() (int, error) {
			status, err := system.Decode[struct{ Source int }](ctx, c.HTTP[3], http.MethodGet, "/v1/status")
			if err == nil && status.Source == 0 {
				err = errors.New("the follower has no source")
			}
			return status.Source - 1, err
		}})
	})
}

func (b *bench) freezeUnderKubernetes(ctx context.Context, table *report.Table, store load.Target, l layout) error {
	kubernetes, err := b.shop.StartControlPlane(ctx, store, l.own)
	if err != nil {
		return err
	}
	defer kubernetes.Close()
	objects := dataset(50)
	if err := objects.Preload(ctx, kubernetes.Target, 0); err != nil {
		return err
	}
	steady := load.StartSteady(ctx, kubernetes.Target, objects, kubernetesRate)
	defer steady.Stop()

	var trials, calms []time.Duration
	failed := 0
	for range b.rounds {
		err := load.Sleep(ctx, mendTime)
		victim, noVictim := l.victim()
		chosen := time.Now()
		if err := errors.Join(err, noVictim, load.Sleep(ctx, 3*time.Second)); err != nil {
			return err
		}
		calm, _ := steady.Pause(0, chosen)
		began := time.Now()
		err = errors.Join(syscall.Kill(store.PIDs[victim], syscall.SIGSTOP), load.Sleep(ctx, longFreeze))
		pause, failure := steady.Pause(0, began)
		if err := errors.Join(err, kubernetes.AwaitRenewals(ctx), syscall.Kill(store.PIDs[victim], syscall.SIGCONT)); err != nil {
			return err
		}
		log.Printf("%s: %s: %s", b.Suite, l.title, report.Time(pause))
		trials, calms = append(trials, pause), append(calms, calm)
		if failure != nil {
			failed++
		}
	}
	table.Add(l.title, describeSpread(trials), describeSpread(calms), fmt.Sprint(failed))
	return nil
}
