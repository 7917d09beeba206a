package health

import (
	"math"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// backlogTime is how long a disk may slow the bulky writes before it is a laggard.
	backlogTime = time.Second
	// soundTime is how long other disks must have kept up for one to be a laggard.
	// When it stops all writes they catch up at once, however slow they are too.
	soundTime = 2 * time.Second
	// The time that a disk has been behind fades to about a third in backlogMemory.
	backlogMemory = 4 * time.Second
	// syncFloor is lagFloor for appends to the log, which vary more than round trips.
	syncFloor = 20 * time.Millisecond
	// joinFloor is the same for a node outside the view. An election that lets it in stops
	// all writes for two of its appends.
	joinFloor = 100 * time.Millisecond
)

// disk is what a node has said of its disk.
type disk struct {
	// slow is set while a request is long under way, and slowLog while writes wait for that.
	slow, slowLog bool
	backlog       wire.Backlog
	// changedAt is when it last fell behind, or caught up.
	changedAt cluster.Instant
	// behindFor is how much of the recent past it had been behind for, at changedAt.
	behindFor time.Duration
	syncTime  time.Duration
	lag       lag
}

var soundDisk = disk{changedAt: cluster.LongAgo}

func (d *disk) behind() bool { return d.slow || d.backlog > wire.BacklogNone }

// note reports whether a Verdict may have changed.
func (d *disk) note(s *wire.Status, now cluster.Instant) bool {
	was := *d
	d.slow, d.slowLog, d.backlog, d.syncTime = s.SlowDisk, s.SlowLog, s.Backlog, s.SyncTime
	if d.behind() != was.behind() {
		d.changedAt, d.behindFor = now, was.lately(now)
	}
	return d.slowLog != was.slowLog || d.backlog != was.backlog
}

func (d *disk) sound(now cluster.Instant) bool {
	return !d.behind() && now.Since(d.changedAt) >= soundTime
}

// lately returns how much of the recent past it has been behind for.
func (d *disk) lately(now cluster.Instant) time.Duration {
	kept := math.Exp(-now.Since(d.changedAt).Seconds() / backlogMemory.Seconds())
	faded := time.Duration(kept * float64(d.behindFor))
	if d.behind() {
		faded += time.Duration((1 - kept) * float64(backlogMemory))
	}
	return faded
}

// NoteDisk takes the state of this node's own disk.
func (m *Monitor) NoteDisk(own *wire.Status) {
	if m.ownDisk.note(own, m.now) {
		m.conclude()
	}
}

// DisksKeepUp reports whether the chosen voters are a majority even without
// those whose disks are slow. Each is this node, or has been heard from.
func (m *Monitor) DisksKeepUp(roster cluster.Roster, chosen func(cluster.Voter) bool) bool {
	return roster.Majority(func(v cluster.Voter) bool { return chosen(v) && !m.diskOf(v.ID).slow })
}

// LogsKeepUp is like DisksKeepUp, but asks only whether they can store a write.
func (m *Monitor) LogsKeepUp(roster cluster.Roster, chosen func(cluster.Voter) bool) bool {
	return roster.Majority(func(v cluster.Voter) bool { return chosen(v) && !m.diskOf(v.ID).slowLog })
}

func (m *Monitor) diskOf(id cluster.NodeID) *disk {
	if id == m.self.ID {
		return &m.ownDisk
	}
	return &m.peer(id).disk
}

// holdsBack reports whether a peer's disk makes writes wait that others would not. Those
// are sound, or they fall behind too and it does so for several times as long.
func (m *Monitor) holdsBack(p *Peer) bool {
	d := &p.disk
	better := func(other *disk) bool {
		return other.sound(m.now) || d.lately(m.now) >= max(backlogTime, lagFactor*other.lately(m.now))
	}
	backlogged := d.backlog == wire.BacklogFull || d.backlog == wire.BacklogHalf && m.now.Since(d.changedAt) >= backlogTime
	return backlogged && m.majority(better(&m.ownDisk), func(q *Peer) bool { return better(&q.disk) }) || d.lag.lasting
}

// timeSyncs notes whether a peer's log would make writes wait. A member's does if the view has
// no majority of much quicker ones, and the roster has. An outsider's would as it joined.
func (m *Monitor) timeSyncs(p *Peer, span time.Duration) {
	floor := joinFloor
	if m.member(p) {
		floor = syncFloor
	}
	quicker := func(d *disk) bool { return p.disk.syncTime >= max(lagFactor*d.syncTime, d.syncTime+floor) }
	outrun := m.majority(quicker(&m.ownDisk), func(q *Peer) bool { return quicker(&q.disk) })
	spared := m.member(p) && m.majority(quicker(&m.ownDisk), func(q *Peer) bool { return quicker(&q.disk) && m.member(q) })
	p.disk.lag.note(outrun && !spared, span)
}
