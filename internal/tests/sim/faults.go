package sim

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

type faultKind uint8

const (
	crash faultKind = iota
	powerLoss
	cleanStop
	wipe
	pause
	breakLink
	cutLink
	cutOneWay
	isolate
	shutOut
	split
	flap
	cutOneByOne
	slowLink
	farNode
	thinLinks
	stuttering
	slowFlushes
	slowDisk
	hungDisk
	fullDisk
	falseGossip
	switchSettings
	faultKinds
)

func (k faultKind) String() string { return faults[k].name }

// A fault strikes machine a, or the link from a to b, and mends itself later.
type fault struct {
	name   string
	strike func(w *world, a, b *machine)
	// delays is set if it holds messages up, or lets clocks drift apart.
	delays bool
}

var faults [faultKinds]fault

func init() { // The faults refer back to the table, by way of traps.
	faults = [faultKinds]fault{
		crash:          {"crash", func(w *world, a, _ *machine) { w.crash(a, pick(w.rand, reset, reset, silent)) }, false},
		powerLoss:      {"power loss", (*world).powerLoss, false},
		cleanStop:      {"clean stop", (*world).cleanStop, false},
		wipe:           {"wipe", (*world).wipe, false},
		pause:          {"pause", (*world).pause, true},
		breakLink:      {"broken link", (*world).breakLink, false},
		cutLink:        {"cut link", (*world).cutLink, true},
		cutOneWay:      {"one-way cut", (*world).cutOneWay, true},
		isolate:        {"isolation", (*world).isolate, true},
		shutOut:        {"isolation that only the others notice", (*world).shutOut, true},
		split:          {"partition", (*world).split, true},
		flap:           {"flapping link", (*world).flap, true},
		cutOneByOne:    {"links cut one by one", (*world).cutOneByOne, true},
		slowLink:       {"slow link", (*world).slowLink, true},
		farNode:        {"far node", (*world).farNode, true},
		thinLinks:      {"thin links", (*world).thinLinks, true},
		stuttering:     {"stutter", (*world).stuttering, true},
		slowFlushes:    {"slow flushes", func(w *world, a, _ *machine) { w.harm(a).flushTime = w.spread(12 * time.Second) }, false},
		slowDisk:       {"slow disk", func(w *world, a, _ *machine) { w.harm(a).slowBy = w.spread(1500 * time.Millisecond) }, false},
		hungDisk:       {"hung disk", func(w *world, a, _ *machine) { w.harm(a).hung = true }, false},
		fullDisk:       {"full disk", func(w *world, a, _ *machine) { w.harm(a).full = true }, false},
		falseGossip:    {"false serf event", (*world).falseGossip, false},
		switchSettings: {"new settings", (*world).switchSettings, false},
	}
}

// wreakHavoc strikes at random moments, and at the moments when traps spring.
func (w *world) wreakHavoc() {
	w.era = havocEra
	if !w.oneIn(5) { // Else the faults meet the founding.
		w.runUntil(time.Second, func() bool { return w.oracle.latest != nil })
	}
	for end := w.now + w.havoc; w.now < end; {
		w.runFor(w.upTo(w.faultGap))
		kind := pick(w.rand, w.faults...)
		if w.oneIn(3) {
			w.setTrap(kind)
			continue
		}
		w.strike(kind, pick(w.rand, w.machines...), pick(w.rand, w.machines...))
		for w.oneIn(2) { // A second fault meets the recovery from the first.
			w.setTrap(pick(w.rand, w.faults...))
		}
	}
	w.era, w.traps = peaceEra, nil
}

// An era is a part of a run. What a fault has planned lapses with its era.
type era uint8

const (
	peaceEra era = iota
	havocEra
)

func (w *world) later(d time.Duration, do func()) {
	w.after(d, func() {
		if w.era == havocEra {
			do()
		}
	})
}

// eventually plans the end of a fault.
func (w *world) eventually(mend func()) { w.later(w.upTo(w.faultLength), mend) }

func (w *world) strike(kind faultKind, a, b *machine) {
	if a == b {
		b = w.machines[int(a.id)%len(w.machines)]
	}
	w.tell("fault: %s, n%d (n%d)", kind, a.id, b.id)
	faults[kind].strike(w, a, b)
}

func (w *world) crash(m *machine, how ending) {
	if m.process != nil {
		m.process.exit(how)
		w.eventually(m.start)
	}
}

func (w *world) powerLoss(_, _ *machine) {
	for _, m := range w.machines {
		w.crash(m, silent)
	}
}

func (w *world) cleanStop(m, _ *machine) {
	if p := m.process; p != nil {
		p.leave()
		w.eventually(m.start)
	}
}

// wipe loses a machine's directory, if every roster that may yet matter keeps a
// majority.
func (w *world) wipe(m, _ *machine) {
	o := &w.oracle
	intact := func(v cluster.Voter) bool { return v.ID != m.id && w.intact(v) }
	if o.latest == nil || !bothMajorities(o.latest.Roster, intact) ||
		slices.ContainsFunc(o.proposed, func(v *cluster.View) bool { return v.Epoch > o.latest.Epoch && !bothMajorities(v.Roster, intact) }) {
		return
	}
	w.crash(m, reset)
	m.disk = w.newDisk()
	w.paths[pathWipe]++
}

func (w *world) intact(v cluster.Voter) bool { return w.machines[v.ID-1].disk.id == v.Dir }

func (w *world) pause(m, _ *machine) {
	if p := m.process; p != nil {
		p.paused = true
		w.gossipAbout(p)
		for _, other := range w.machines {
			w.timeOut(m, other)
		}
		w.eventually(m.resume)
	}
}

func (m *machine) resume() {
	if p := m.process; p != nil && p.paused {
		p.paused = false
		p.wake()
		for _, other := range m.w.machines {
			m.w.redial(m, other)
		}
	}
}

func (w *world) breakLink(a, b *machine) {
	if a.process != nil && a.process.ends[b.id-1].arriving != nil {
		a.process.ends[b.id-1].arriving.close(reset)
	}
}

func (w *world) cutBoth(a, b *machine) {
	w.cut(a, b)
	w.cut(b, a)
}

func (w *world) mendBoth(a, b *machine) {
	w.mend(a, b)
	w.mend(b, a)
}

func (w *world) cutLink(a, b *machine) {
	w.cutBoth(a, b)
	w.eventually(func() { w.mendBoth(a, b) })
}

func (w *world) cutOneWay(a, b *machine) {
	w.cut(a, b)
	w.eventually(func() { w.mend(a, b) })
}

// partition cuts one side off from the other, and later mends all at once.
func (w *world) partition(side ...*machine) {
	across := func(do func(a, b *machine)) {
		for _, a := range side {
			for _, b := range w.machines {
				if !slices.Contains(side, b) {
					do(a, b)
				}
			}
		}
	}
	across(w.cutBoth)
	w.eventually(func() { across(w.mendBoth) })
}

func (w *world) isolate(m, _ *machine) {
	w.partition(m)
	if m.process != nil {
		w.gossipAbout(m.process)
	}
}

// shutOut has the others move on at once, while m still trusts its lease.
func (w *world) shutOut(m, _ *machine) {
	w.partition(m)
	for _, other := range w.machines {
		if p := other.process; p != nil && p.ends[m.id-1].arriving != nil {
			c := p.ends[m.id-1].arriving
			c.close(silent)
			p.hangUp(m.id, c)
		}
	}
}

func (w *world) split(_, _ *machine) {
	w.partition(slices.DeleteFunc(slices.Clone(w.machines), func(*machine) bool { return w.oneIn(2) })...)
}

func (w *world) flap(a, b *machine) {
	period := 20*time.Millisecond + w.upTo(900*time.Millisecond)
	for at := time.Duration(0); at < 8*period; at += 2 * period {
		w.later(at, func() { w.cutBoth(a, b) })
		w.later(at+period, func() { w.mendBoth(a, b) })
	}
}

func (w *world) cutOneByOne(_, _ *machine) {
	for i, a := range w.machines {
		for _, b := range w.machines[:i] {
			w.later(w.upTo(time.Second), func() { w.cutLink(a, b) })
		}
	}
}

func (w *world) slowLink(a, b *machine) {
	a.routeTo(b).slowBy = w.upTo(400 * time.Millisecond)
	w.eventually(func() { a.routeTo(b).slowBy = 0 })
}

// harm returns a disk that will be healed later.
func (w *world) harm(m *machine) *disk {
	d := m.disk
	w.eventually(func() { d.heal(w) })
	return d
}

func (w *world) falseGossip(a, b *machine) {
	if p, subject := a.process, b.process; p != nil && subject != nil {
		p.input(func() { p.replica.Suspect(subject.self) })
	}
}

// switchSettings saves another strategy or lease in most nodes' configs.
func (w *world) switchSettings(a, _ *machine) {
	settings := a.settings
	settings.Strategy = pick(w.rand, lockmgr.Names()...)
	if w.oneIn(3) {
		settings.ReadLease = pick(w.rand, 0, 100*time.Millisecond, 1500*time.Millisecond)
	}
	for _, m := range w.machines {
		if !w.oneIn(5) {
			w.later(w.spread(200*time.Millisecond), func() { m.configure(settings) })
		}
	}
}

func (m *machine) configure(settings cluster.Settings) {
	m.settings = settings
	if p := m.process; p != nil {
		p.input(func() { p.replica.SetSettings(settings) })
	}
}
