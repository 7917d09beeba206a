package gossip

import (
	"fmt"
	"slices"

	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	nameFormat   = "%d-%x-%x" // Node id, directory, boot.
	peerTag      = "peer"
	httpTag      = "http"
	etcdTag      = "etcd"
	clusterTag   = "cluster"
	roleTag      = "role"
	followerRole = "follower"
	// eventBuffer holds the events that serf sends before relay runs.
	eventBuffer = 64
)

// A Peer is one run of a node, and where to reach it.
type Peer struct {
	cluster.Member
	PeerAddr, HTTPAddr, EtcdAddr string
	NeverVotes                   bool
	Care                         Care
}

// Kind says what became of a run.
type Kind uint8

const (
	// Alive is a run that is new, or that answers again.
	Alive Kind = iota + 1
	// Failed is a run that has stopped answering. It may come back.
	Failed
	// Left is a run that has said goodbye.
	Left
	// Reaped is a run that failed or left so long ago that it is forgotten.
	// After a long partition it may still come back. A run that turns out to
	// belong to another cluster is reaped too.
	Reaped
)

func (k Kind) String() string {
	if k < Alive || k > Reaped {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return [...]string{Alive: "alive", Failed: "failed", Left: "left", Reaped: "reaped"}[k]
}

// An Event is news of a run other than this one.
type Event struct {
	Kind Kind
	Peer Peer
}

var kinds = map[serf.EventType]Kind{
	serf.EventMemberJoin:   Alive,
	serf.EventMemberUpdate: Alive,
	serf.EventMemberFailed: Failed,
	serf.EventMemberLeave:  Left,
	serf.EventMemberReap:   Reaped,
}

func nameOf(m cluster.Member) string {
	return fmt.Sprintf(nameFormat, m.ID, uint64(m.Dir), uint64(m.Boot))
}

// peerOf reads a serf member's name and tags, and reports whether they are a node's.
func peerOf(m serf.Member) (Peer, bool) {
	var p Peer
	if _, err := fmt.Sscanf(m.Name, nameFormat, &p.ID, &p.Dir, &p.Boot); err != nil || p.ID == 0 {
		return Peer{}, false
	}
	complete := func(text string) string {
		if a, err := parseAddress(text); err == nil && a.unspecified() {
			return address{m.Addr.String(), a.port}.String()
		}
		return text
	}
	p.PeerAddr, p.HTTPAddr, p.EtcdAddr = complete(m.Tags[peerTag]), complete(m.Tags[httpTag]), complete(m.Tags[etcdTag])
	p.NeverVotes, p.Care = m.Tags[roleTag] == followerRole, careIn(m.Tags[careTag])
	return p, true
}

// relay passes serf's events to Notify until serf shuts down. Serf sends them
// under its lock, so they are drained even while Notify blocks.
func (p *Pool) relay(from <-chan serf.Event, shutdown <-chan struct{}) {
	to := make(chan Event)
	defer close(to)
	p.tasks.Go(func() {
		for event := range to {
			if p.config.Notify != nil {
				p.config.Notify(event)
			}
		}
	})
	var backlog []Event // At most one for each run.
	for {
		var (
			ready chan<- Event
			next  Event
		)
		if len(backlog) > 0 {
			ready, next = to, backlog[0]
		}
		select {
		case ready <- next:
			backlog = backlog[1:]
		case event := <-from:
			if news, ok := event.(serf.MemberEvent); ok {
				p.changes.Add(1)
				backlog = p.record(backlog, news)
			}
		case <-shutdown:
			return
		}
	}
}

func (p *Pool) record(backlog []Event, news serf.MemberEvent) []Event {
	for _, m := range news.Members {
		if peer, ok := peerOf(m); ok && peer.Member != p.config.Self {
			backlog = slices.DeleteFunc(backlog, func(e Event) bool { return e.Peer.Member == peer.Member })
			kind := kinds[news.Type]
			if p.border.isStranger(m.Name) {
				kind = Reaped
			}
			backlog = append(backlog, Event{kind, peer})
		}
	}
	return backlog
}
