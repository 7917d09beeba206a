package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var operationsSuite = suite{
	name: "operations", about: "restart, backup, restore and catch-up at two sizes, and the cost of security",
	rounds: 1, client: viaHTTP, run: runOperations,
	workloads: []string{"restart", "backup", "catch-up", "secure"},
}

// An upkeep measures the chores on one cluster as it grows.
type upkeep struct {
	*bench
	rows    findings
	cluster *system.Latchkey
	data    load.Dataset
	size    string                   // The number of keys, in words.
	before  map[string]time.Duration // What each chore took at the smaller size.
}

func runOperations(ctx context.Context, b *bench) error {
	rows := b.findings("Operating three nodes")
	rows.Note = "A node is restarted after SIGKILL, and catches up from an empty directory. Meanwhile 64 callers write through the other two. " +
		"Backups follow one another for the whole measurement. Memory is RssAnon."
	if b.workloads.hasAny("restart", "backup", "catch-up") {
		b.fail(ctx, "chores", b.withCluster(ctx, system.Setup{Nodes: 3}, func(cluster *system.Latchkey) error {
			u := &upkeep{bench: b, rows: rows, cluster: cluster, before: map[string]time.Duration{}}
			if err := u.measureAt(ctx, b.keys); err != nil {
				return err
			}
			return u.measureAt(ctx, 10*b.keys)
		}))
	}
	if b.workloads.has("secure") {
		return b.withCluster(ctx, system.Setup{Nodes: 3}, func(open *system.Latchkey) error {
			return b.withCluster(ctx, system.Setup{Nodes: 3, Secure: true}, func(secure *system.Latchkey) error {
				return b.measureSecurity(ctx, rows, b.ours("open", open), b.ours("secure", secure))
			})
		})
	}
	return nil
}

func (u *upkeep) measureAt(ctx context.Context, keys int) error {
	loaded := u.data.Keys
	u.data, u.size = dataset(keys), report.Count(keys)+" keys"
	if err := u.preload(ctx, "latchkey", u.cluster.OverGo(), u.data, loaded); err != nil {
		return err
	}
	if u.workloads.hasAny("backup", "catch-up") {
		for range u.rounds {
			u.measureWrites(ctx, "put", u.plan().Window)
		}
	}
	for _, chore := range []struct {
		name    string
		measure func(context.Context) error
	}{{"restart", u.measureRestart}, {"backup", u.measureBackup}, {"catch-up", u.measureCatchUp}} {
		if u.workloads.has(chore.name) {
			log.Printf("%s: %s at %s", u.Suite, chore.name, u.size)
			u.fail(ctx, chore.name+" at "+u.size, chore.measure(ctx))
		}
	}
	return nil
}

// measureWrites leaves out the first node, which does the chores.
func (u *upkeep) measureWrites(ctx context.Context, name string, window func(context.Context) error) {
	s := u.ours(u.size, u.cluster)
	s.target.Conns, s.target.PIDs, s.cluster = s.target.Conns[1:], s.target.PIDs[1:], nil
	u.measure(ctx, name, s, load.Put(u.data, manyCallers), load.Plan{WarmUp: u.warmUp, Window: window})
}

func (u *upkeep) addWrites(name, title string) {
	during := u.summary(name, u.size)
	u.rows.share("Writes during "+title+", "+u.size, during, u.summary("put", u.size))
	u.rows.Add("Their longest pause", report.Time(during.Pause))
}

func (u *upkeep) addChore(title string, took time.Duration, peak proc.Memory) {
	found := report.Time(took)
	if before, grown := u.before[title]; grown {
		found += fmt.Sprintf(", %s for 10× the keys", report.RatioOf(took, before))
	}
	u.before[title] = took
	u.rows.Add(title+", "+u.size, found)
	u.rows.memory("Its peak memory", peak.Anon)
}

// revive starts the first node, and measures until all nodes are ready.
func (u *upkeep) revive(ctx context.Context) (time.Duration, proc.Memory, error) {
	start := time.Now()
	if err := u.cluster.Nodes[0].Start(); err != nil {
		return 0, proc.Memory{}, err
	}
	peak, err := proc.Peak(u.cluster.PIDs(), func() error { return u.cluster.Start(ctx) })
	return time.Since(start), peak, err
}

// wipe lets the node leave in good order. Killed again and again, it would be
// kept out for longer each time, and that wait would pass for catching up.
func (u *upkeep) wipe() error {
	if err := u.cluster.Nodes[0].Stop(); err != nil {
		return err
	}
	return os.RemoveAll(u.cluster.Nodes[0].DataDir)
}

func (u *upkeep) measureRestart(ctx context.Context) error {
	u.cluster.Nodes[0].Kill()
	took, _, err := u.revive(ctx)
	if err != nil {
		return err
	}
	u.rows.Add("A restarted node is ready, "+u.size, report.Time(took))
	return u.data.Check(ctx, u.cluster.HTTP[0])
}

func (u *upkeep) measureBackup(ctx context.Context) error {
	var file string
	backUp := func() (err error) {
		file, err = u.cluster.Backup(ctx)
		return err
	}
	u.settle(ctx)
	// The median counts, since a virtual machine is slow to give the first one its page cache.
	var times [5]time.Duration
	peak, err := proc.Peak(u.cluster.PIDs()[:1], func() (err error) {
		for i := 0; i < len(times) && err == nil; i++ {
			start := time.Now()
			err = backUp()
			times[i] = time.Since(start)
		}
		return err
	})
	if err != nil {
		return err
	}
	log.Printf("%s: backups took %v", u.Suite, times)
	slices.Sort(times[:])
	u.addChore("Backup", times[len(times)/2], peak)

	for range u.rounds {
		u.measureWrites(ctx, "put-backup", func(context.Context) error {
			for end := time.Now().Add(u.duration); time.Now().Before(end); {
				if err := backUp(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	u.addWrites("put-backup", "backups")
	return u.measureRestore(ctx, file)
}

func (u *upkeep) measureRestore(ctx context.Context, file string) error {
	u.settle(ctx)
	start := time.Now()
	restored, peak, err := u.shop.Restore(ctx, file)
	if err != nil {
		return err
	}
	defer restored.Close()
	u.addChore("Restore", time.Since(start), peak)
	if err := restored.Start(ctx); err != nil {
		return err
	}
	return u.data.Check(ctx, restored.HTTP[0])
}

func (u *upkeep) measureCatchUp(ctx context.Context) error {
	if err := u.wipe(); err != nil {
		return err
	}
	took, peak, err := u.revive(ctx)
	if err != nil {
		return err
	}
	u.addChore("Catch-up", took, peak)

	for range u.rounds {
		if err := errors.Join(u.data.Check(ctx, u.cluster.HTTP[0]), u.wipe()); err != nil {
			return err
		}
		u.measureWrites(ctx, "put-catch-up", u.cluster.Start)
		// A failed measurement may have left the node down.
		if err := u.cluster.Start(ctx); err != nil {
			return err
		}
	}
	u.addWrites("put-catch-up", "a catch-up")
	return u.data.Check(ctx, u.cluster.HTTP[0])
}

// measureSecurity uses the smaller dataset only: the cost is one of each request.
func (b *bench) measureSecurity(ctx context.Context, rows findings, open, secure subject) error {
	data, subjects := dataset(b.keys), []subject{open, secure}
	for _, s := range subjects {
		if err := b.preload(ctx, s.name, s.cluster.OverGo(), data, 0); err != nil {
			return err
		}
	}
	// Both go first equally often.
	for round := range 2 * b.rounds {
		for _, s := range rotated(subjects, round) {
			b.measure(ctx, "put", s, load.Put(data, manyCallers), b.plan())
			b.settle(ctx)
			b.measure(ctx, "get", s, load.Get(data, manyCallers), b.plan())
		}
	}
	rows.share("Writes with secrets, tokens and HTTPS, over those without", b.summary("put", secure.name), b.summary("put", open.name))
	rows.share("Reads with secrets, tokens and HTTPS, over those without", b.summary("get", secure.name), b.summary("get", open.name))
	return nil
}
