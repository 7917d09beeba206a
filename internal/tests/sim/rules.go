package sim

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// upgrade has a machine's next process know the new rules. In a run that upgrades, all
// begin with the old ones, and some restarts do this.
func (m *machine) upgrade() { m.knows = kv.NewRules }

// checkRules looks at an update as it is first sent or applied. Only one that follows another
// under the same rules may be made while a voter lacks them.
func (w *world) checkRules(p *process, u *kv.Update) {
	if u.Rules <= w.oracle.rules {
		return
	}
	lacks := func(v cluster.Voter) bool { return w.machines[v.ID-1].knows < u.Rules }
	if slices.ContainsFunc(slices.Concat(p.view.Roster.Voters, p.view.Roster.Next), lacks) {
		w.failf("rules: n%d makes update %d under rules that a voter lacks", p.id, u.Revision)
	}
	w.oracle.rules = u.Rules
	if w.upgrades {
		w.paths[pathSwitch]++
	}
}
