package replica

import (
	"cmp"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A Report describes a replica for an operator.
type Report struct {
	Cluster cluster.ID
	// View is the last one installed, or that of the Source, or the latest that a follower
	// without one has heard of. Active is set while this node is active in it.
	View   *cluster.View
	Active bool
	// Serving is set if the node takes requests. If not, Reason says why.
	Serving bool
	Reason  string
	Removed bool
	// Source is the member that this node follows, if it serves from outside a view.
	Source cluster.NodeID
	// Settings are those of this node's config.
	Settings cluster.Settings
	Peers    []election.PeerReport
	// Laggards are the nodes that are kept out of the view for being slow, and Patience
	// is how long after a majority this node lets a member answer.
	Laggards []cluster.Cause
	Patience time.Duration
	// DiskErr is the failure of the last disk request, if it failed.
	DiskErr error
	// Pending counts the updates that are logged and not applied, and Waiters the
	// clients that wait here for a named lock.
	Pending, Waiters int
	// ClockOffset is how far the leading clock is ahead, give or take ClockError.
	ClockOffset, ClockError time.Duration
}

// Report describes the replica as it is now.
func (r *Replica) Report() Report {
	report := Report{
		Cluster: r.disk.Cluster(), View: r.disk.View(), Active: r.session != nil, Serving: r.route != nil, Source: r.source(),
		Removed: r.elector.Removed(), Settings: r.elector.Settings, Peers: r.elector.Peers(), DiskErr: r.disk.Err(),
		Pending: len(r.disk.Tail()), Waiters: r.waiters.Len(), Laggards: r.elector.Laggards(), Patience: r.elector.Patience(),
	}
	if report.Source != 0 {
		report.View = cmp.Or(r.viewOf(report.Source), report.View)
	} else if r.config.NeverVotes {
		for _, p := range report.Peers {
			if p.View.Epoch > report.View.Epoch && (report.Cluster == 0 || p.Cluster == report.Cluster) {
				report.View = p.View
			}
		}
	}
	if !report.Serving {
		report.Reason = r.reason()
	}
	report.ClockOffset, report.ClockError = r.config.Clock.Offset(time.Duration(r.now))
	return report
}

// InFlight tells roughly how many writes this node is busy with.
func (r *Replica) InFlight() int { return max(len(r.disk.Tail()), r.writes.count) }

// Probing reports whether a read that needs a majority could do nothing before the next input.
func (r *Replica) Probing() bool { return r.session != nil && r.session.prober.asking() }

// Identity returns the node's cluster and the roster that it last installed.
func (r *Replica) Identity() (cluster.ID, *cluster.View) { return r.disk.Cluster(), r.disk.View() }

// reason says why a request is not being served.
func (r *Replica) reason() string {
	_, snapshotErr := r.learner.Snapshot()
	slow, _ := r.disk.Trouble(r.now)
	switch s := r.session; {
	case r.disk.Err() != nil:
		return fmt.Sprintf("this node's disk is failing (%v); free space on it, or replace it", r.disk.Err())
	case r.relay != nil:
		return fmt.Sprintf("this node follows node %d, which did not finish the request in %v", r.relay.member, RequestTimeout)
	case s == nil && snapshotErr != nil && !r.learner.CaughtUp(r.now):
		return fmt.Sprintf("this node is behind, and its last try at copying a snapshot failed (%v)", snapshotErr)
	case s == nil:
		return r.elector.Explain()
	case !s.serves:
		return "this node is entering or leaving the roster"
	case r.elector.Backlog() > wire.BacklogNone || slow:
		return "the disks are not keeping up"
	default:
		return fmt.Sprintf("the cluster did not finish the request in %v", RequestTimeout)
	}
}

// unavailable returns an error that wraps verdict and gives the reason.
func (r *Replica) unavailable(verdict error) error { return fmt.Errorf("%w: %s", verdict, r.reason()) }
