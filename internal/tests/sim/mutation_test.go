package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A mutation breaks one rule of the protocol. It is compiled in through an
// overlay, so the product has no switch for it.
type mutation struct {
	rule         string
	file         string
	right, wrong string
	by           catcher
}

// A catcher gives the arguments of a go command that must fail, and how it then says so.
type catcher interface {
	command(overlay string) (args []string, failure string)
}

// seeds is how many must be enough.
type seeds int

func (n seeds) command(overlay string) ([]string, string) {
	return []string{"run", "-overlay", overlay, "./simulate", "-seeds", fmt.Sprint(n)}, `seed \d+ fails`
}

// A scripted test catches what random faults seldom bring about.
type scripted string

func (test scripted) command(overlay string) ([]string, string) {
	return []string{"test", "-overlay", overlay, "-run", string(test), "."}, "--- FAIL: " + string(test)
}

const (
	orderFile = "internal/replica/order/order.go"
	// eitherMajority stands in for v.Majority.
	eitherMajority = `func(agrees func(int) bool) bool {
		old, next := *v, *v
		old.Roster, next.Roster = cluster.Roster{Voters: v.Roster.Voters}, cluster.Roster{Voters: v.Roster.Next}
		return old.Majority(agrees) || next.Majority(agrees)
	}(`
)

var mutations = []mutation{
	{"the rules switch before every voter has them", "election/rules.go",
		"common = min(common, e.offerOf(v))", "_ = v", seeds(1000)},
	{"apply before a majority has the update on disk", orderFile,
		"return min(received, durable)", "return received", seeds(100)},
	{"apply before every member has received it", orderFile,
		"return min(received, durable)", "return durable", seeds(100)},
	{"a promise is not durable", "internal/replica/durable/recovery.go",
		"l.promise(epoch)", "l.promise(l.promised)", seeds(2000)},
	{"activate before old leases have run out", "election/proposal.go",
		"return ledger.Over(p.leases())", "return ledger.Over(nil)", seeds(500)},
	{"an answer that grants nothing gives a lease", "internal/cluster/readlease/readlease.go",
		"length := pong.Grants;", "length := h.view.ReadLease;", seeds(1000)},
	{"a granter records less than it grants", "election/heartbeat.go",
		"Until: e.now.Add(pong.Grants)", "Until: e.now.Add(pong.Grants / 8)", seeds(500)},
	{"a slow member stays in the view", "election/heartbeat.go",
		"return reason == cluster.Overdue || !p.flawed() || e.soundWithoutLaggards(s)", "return false", seeds(1000)},
	{"TTLs stand still while a voter is out", "internal/cluster/health/verdict.go",
		"if v.Backlog == wire.BacklogFull ||", "if len(m.view.Members) < len(m.roster.Voters) ||", seeds(100)},
	{"a torn batch passes for whole", "internal/node/wal/reader.go",
		"checksum(body) == h.bodySum", "true", seeds(1000)},
	{"adopt updates from a lower log epoch", "election/proposal.go",
		"r.LogEpoch == p.basis && ", "", seeds(5000)},
	{"a read does not wait for received updates", "internal/replica/gate.go",
		"return max(g.lastTouch(kv.StripeOf(scope.name)), g.lastSweep(scope.name), g.lastAmendment())", "return 0", seeds(100)},
	{"a read does not wait for a pending sweep of its key's owner", "internal/replica/gate.go",
		"return max(g.sweeps.ofSpans(k), byOwner)", "return g.sweeps.ofSpans(k)", seeds(100)},
	{"a write that was void is decided by its origin again", "internal/replica/inside.go",
		"w.NoteVoid()", "_ = w", scripted("TestSteadyWideTransactionsStarveNoWriteToTheirKeys")},
	{"an expiry that was void is decided by its origin again", "internal/command/deferred.go",
		"overtaken && c.Timers[0].Key.Space() == kv.Data", "false", scripted("TestSteadyWideTransactionsHoldUpNoExpiry")},
	{"a purge begins before the disk has the records", "store/tombstone.go",
		" || s.settled < s.tombstones[0].revision", "", seeds(1000)},
	{"values are reclaimed while the past refers to them", "store/reclaim.go",
		"listed[run.id] = true", "listed[run.id] = false", seeds(1000)},
	{"reclaiming takes the neighbour of a dead value", "store/reclaim.go",
		"value.block.slot()+value.index, 1)", "value.block.slot()+value.index+1, 1)", seeds(1000)},
	{"a flush passes a rebuild's copy by", "store/move.go",
		"if k >= m.next {", "if true {", seeds(500)},
	{"a flush leaves out the open block of values", "store/meta.go",
		"s.packer.endBlock(s, s.grain)", "", seeds(1000)},
	{"a write forgets the dead record that it replaces", "store/apply.go",
		"s.noteVersion(k, sweptAt, old)", "_ = sweptAt", seeds(1000)},
	{"a follower's read does not wait for the revision that it is told", "internal/replica/relay.go",
		" || told.Applied > applied", "", scripted("TestALaggingFollowersReadWaitsUntilItIsLevel")},
	{"a follower's read rests on a question from before it arrived", "internal/replica/relay.go",
		"read.await(0, y.r.errands.ask)", "read.await(0, y.r.errands.ask-1)", seeds(500)},
	{"a lease is changed whatever keys it has", "internal/command/lease.go",
		"!d.caller.grants.Reach(id, d.ranges)", "false", seeds(500)},
	{"a range counts only the keys within its limit", "internal/command/range.go",
		"!s.More && ", "", seeds(100)},
	{"a range misses the writes of its transaction", "internal/command/reading.go",
		"case d.writes:", "case false:", seeds(100)},
	{"a semaphore takes a holder too many", "internal/command/lockqueue.go",
		"l.sharers.length < cmp.Or(", "l.sharers.length <= cmp.Or(", seeds(200)},
	{"a reader passes a waiting writer", "internal/command/lock.go",
		" && l.nextInLine(ticket)", "", seeds(200)},
	{"a joint view writes with one of its majorities", orderFile,
		"v.Majority(", eitherMajority, seeds(500)},
	{"a joint view is elected by one of its majorities", "election/plan.go",
		"!p.basis.Roster.Majority(among(nodes))",
		"!(cluster.Roster{Voters: p.basis.Roster.Voters}).Majority(among(nodes)) && !(cluster.Roster{Voters: p.basis.Roster.Next}).Majority(among(nodes))", seeds(2000)},
}

var breakRules = flag.Bool("mutations", false, "break each rule in turn, which takes minutes")

func TestEachBrokenRuleIsCaught(t *testing.T) {
	if !*breakRules {
		for _, m := range mutations {
			m.overlay(t) // It fails if the rule's code has changed.
		}
		t.Skip("builds the simulator once for each rule; pass -mutations, as CI does")
	}
	for _, m := range mutations {
		t.Run(m.rule, func(t *testing.T) {
			args, failure := m.by.command(m.overlay(t))
			caught := regexp.MustCompile(`(?m)^` + failure + ` .*`)
			out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
			if err == nil || !caught.Match(out) {
				t.Fatalf("go %v does not catch it: %v\n%s", args, err, out)
			}
			t.Logf("%s", caught.Find(out))
		})
	}
}

// overlay writes the mutated file, and returns the path of a go build overlay for it.
func (m mutation) overlay(t *testing.T) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("../../..", m.file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), m.right); n != 1 {
		t.Fatalf("%s has %q %d times; point this mutation at the rule's new wording", m.file, m.right, n)
	}
	mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
	must(os.WriteFile(mutant, []byte(strings.Replace(string(source), m.right, m.wrong, 1)), 0o600))
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: mutant}})
	must(err)
	must(os.WriteFile(overlay, replacements, 0o600))
	return overlay
}
