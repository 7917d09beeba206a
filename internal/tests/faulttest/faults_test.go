//go:build linux

package faulttest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A fault befalls one node of three.
type fault struct {
	name string
	// missing says why the fault cannot be had on this machine, if that is so.
	missing func() error
	// partial means that the victim's link to one node is all that is harmed, so
	// either of those two may be left out of the next view.
	partial bool
	inject  func(c *cluster, victim *node) (heal func())
}

var (
	cleanStop = fault{name: "SIGTERM", inject: func(c *cluster, victim *node) func() {
		must(c.t, victim.Stop())
		return func() { c.start(victim) }
	}}
	kill = fault{name: "SIGKILL", inject: func(c *cluster, victim *node) func() {
		victim.Kill()
		return func() { c.start(victim) }
	}}
	freeze = fault{name: "SIGSTOP", inject: func(c *cluster, victim *node) func() {
		must(c.t, victim.Signal(syscall.SIGSTOP))
		return func() { must(c.t, victim.Signal(syscall.SIGCONT)) }
	}}
	isolation = fault{name: "isolation", missing: noNetwork, inject: func(c *cluster, victim *node) func() {
		for _, n := range c.Without(victim) {
			c.net.cut(victim, n)
		}
		return c.net.heal
	}}
	cutLink = fault{name: "cut-link", missing: noNetwork, partial: true, inject: func(c *cluster, victim *node) func() {
		c.net.cut(victim, c.Without(victim)[0])
		return c.net.heal
	}}
	oneWayLoss = fault{name: "one-way-loss", missing: noNetwork, partial: true, inject: func(c *cluster, victim *node) func() {
		c.net.drop(c.Without(victim)[0], victim)
		return c.net.heal
	}}
	hungDisk = fault{name: "hung-disk", missing: noTracing, inject: hangDisk}

	faults = []fault{cleanStop, kill, freeze, isolation, cutLink, oneWayLoss, hungDisk}
)

func (f fault) unavailable() error {
	if f.missing == nil {
		return nil
	}
	return f.missing()
}

func noTracing() error {
	if os.Geteuid() != 0 {
		return errors.New("tracing a node needs root")
	}
	_, err := exec.LookPath("strace")
	return err
}

// hangDisk holds every fdatasync of the victim until strace lets go of it.
func hangDisk(c *cluster, victim *node) (heal func()) {
	tracer := exec.CommandContext(c.t.Context(), "strace", "--follow-forks", "--output=/dev/null", "--trace=fdatasync",
		"--inject=fdatasync:delay_enter=600s", "--attach="+strconv.Itoa(victim.PID()))
	must(c.t, tracer.Start())
	return func() {
		must(c.t, tracer.Process.Kill())
		_ = tracer.Wait() // It reports that signal.
	}
}

// waitMajority waits for two nodes to go on without the third, and returns them.
func (c *cluster) waitMajority(f fault, victim *node) (majority []*node) {
	c.t.Helper()
	losers := []*node{victim}
	if f.partial {
		losers = append(losers, c.Without(victim)[0])
	}
	eventually(c.t, func() (err error) {
		for _, loser := range losers {
			majority = c.Without(loser)
			_, err = localcluster.SharedView(c.t.Context(), majority...)
			if err == nil {
				return nil
			}
		}
		return fmt.Errorf("after %s of node %d: %w", f.name, victim.ID, err)
	}, c.Without(victim)...)
	return majority
}

// victims are the coordinator and another node.
var victims = []struct {
	role string
	id   int
}{{"coordinator", 3}, {"other", 1}}

// Each strategy meets every fault, and each fault hits both kinds of victim.
func TestGuaranteesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	for i, strategy := range lockmgr.Names() {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			c := startNetworkedCluster(t, settings{"lock.strategy": strategy})
			l := startLoad(c, newRegisters(), new(fence), new(expiries), bank{}, new(counter), new(watchers))
			recovered := func() {
				c.waitView(c.Nodes...)
				l.waitProgress()
			}
			for j, f := range faults {
				if err := f.unavailable(); err != nil {
					t.Run(f.name, func(t *testing.T) { lacking(t, err) })
					continue
				}
				victim := c.Node(victims[(i+j)%len(victims)].id)
				t.Logf("%s: %s of node %d", time.Now().Format(time.TimeOnly+".000"), f.name, victim.ID)
				heal := f.inject(c, victim)
				c.waitMajority(f, victim)
				l.waitProgress("put", "swap", "transfer", "fenced write")
				heal()
				recovered()
			}
			c.checkNoVoids(strategy)

			t.Logf("%s: SIGKILL of all nodes", time.Now().Format(time.TimeOnly+".000"))
			c.killAll()
			c.start(c.Nodes...)
			recovered()

			l.finish()
			c.checkIdentical(c.Nodes...)
			c.checkNoVoids(strategy)
		})
	}
}

// killAll signals every node before it waits for any, as a power cut would.
func (c *cluster) killAll() {
	for _, n := range c.Nodes {
		must(c.t, n.Signal(syscall.SIGKILL))
	}
	for _, n := range c.Nodes {
		<-n.Exited()
	}
}

// checkNoVoids finds a strategy that let two nodes hold one lock.
func (c *cluster) checkNoVoids(strategy string) {
	c.t.Helper()
	if strategy == "synchronized-clocks" {
		return // It may overlap whenever a node is late.
	}
	for _, n := range c.Nodes {
		if voids := c.metric(n, "latchkey_updates_voided_total"); voids > 0 {
			c.t.Errorf("node %d has voided %v updates", n.ID, voids)
		}
	}
}

func TestLastingPartialFaultCausesOneViewChange(t *testing.T) {
	t.Parallel()
	// The fault outlasts the longest time for which a node that is left out backs off.
	const lasts = 6 * time.Second
	for _, f := range []fault{cutLink, oneWayLoss} {
		for _, victim := range victims {
			t.Run(f.name+"/"+victim.role, func(t *testing.T) {
				t.Parallel()
				lacking(t, f.unavailable())
				c := startNetworkedCluster(t, nil)
				l := startLoad(c, new(counter))
				before := c.waitView(c.Nodes...)

				heal := f.inject(c, c.Node(victim.id))
				majority := c.waitMajority(f, c.Node(victim.id))
				time.Sleep(lasts)
				for _, n := range majority {
					s, err := n.Status(t.Context())
					must(t, err)
					if since := s.ElectionsAfter(before.Epoch); len(since) != 1 || !s.Ready {
						t.Errorf("node %d (ready: %v) went through %d view changes: %+v", n.ID, s.Ready, len(since), since)
					}
				}
				heal()
				c.waitView(c.Nodes...)
				l.finish()
			})
		}
	}
}
