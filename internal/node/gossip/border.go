package gossip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// Memberlist passes a refusal of the border on as text, which these read.
var (
	otherCluster = regexp.MustCompile(`it belongs to cluster \w+ and this node to cluster \w+`)
	uninvited    = regexp.MustCompile(`cluster\.join has not led to cluster (\w+)`)
)

var errStranger = errors.New("it is a run of another cluster")

// A border keeps other clusters out of the gossip. Without secrets nothing else
// would, once a node of one listens where a node of another did.
//
// Each run announces its cluster in a tag. A node that has a cluster lets in no
// run of another. A node that has none yet lets in only the cluster that its own
// cluster.join leads to, and not whichever calls first. Runs that have no cluster
// may enter anywhere, and become strangers if they then take another.
//
// It is safe for concurrent use.
type border struct {
	// own returns this node's cluster, or zero.
	own func() cluster.ID
	// open is set if cluster.join names no other node. Such a node can only wait
	// to be called, so it has to let any caller in until it has a cluster.
	open bool

	mu sync.Mutex
	// invited is the cluster that cluster.join last led to, and turnedAway the
	// last one that was refused for want of that.
	invited, turnedAway cluster.ID
	// strangers tells, by name, when runs of other clusters were last heard of.
	strangers map[string]time.Time
}

// clusterIn reads a cluster id. Text that is none, such as a missing tag, gives zero.
func clusterIn(text string) cluster.ID {
	id, _ := strconv.ParseUint(text, 16, 64)
	return cluster.ID(id)
}

// NotifyMerge is serf's question whether members may enter. It asks about the
// whole list of a node that joins or is joined, and then about each member. A
// list that shows this node's cluster passes, whoever else is on it.
func (b *border) NotifyMerge(members []*serf.Member) error {
	own := b.own()
	b.mu.Lock()
	defer b.mu.Unlock()
	var refusal error
	for _, m := range members {
		theirs := clusterIn(m.Tags[clusterTag])
		_, stranger := b.strangers[m.Name]
		switch {
		case theirs == 0 && stranger && len(members) == 1:
			return errStranger // This news is older than the run's cluster.
		case theirs == 0:
		case theirs == own, own == 0 && (b.open || theirs == b.invited):
			delete(b.strangers, m.Name)
			return nil
		case own == 0:
			b.turnedAway = theirs
			refusal = fmt.Errorf("cluster.join has not led to cluster %v", theirs)
		default:
			b.strangers[m.Name] = time.Now()
			refusal = fmt.Errorf("it belongs to cluster %v and this node to cluster %v", theirs, own)
		}
	}
	return refusal
}

// invite takes the failure of a join that cluster.join asked for. If all that it
// lacked was an invitation, the next one has it, and invite returns true.
func (b *border) invite(failure error) bool {
	match := uninvited.FindStringSubmatch(failure.Error())
	if match == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.invited = clusterIn(match[1])
	return true
}

// inDoubt reports whether this node may have turned its own cluster away.
func (b *border) inDoubt() bool {
	own := b.own()
	b.mu.Lock()
	defer b.mu.Unlock()
	return own == 0 && b.turnedAway != 0 && b.turnedAway != b.invited
}

func (b *border) isStranger(name string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, stranger := b.strangers[name]
	return stranger
}

// forgetStrangers drops those that serf has had time to fail and to reap.
func (b *border) forgetStrangers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.strangers, func(_ string, heard time.Time) bool { return time.Since(heard) > 2*reapAfter })
}

// keepBorder announces this node's cluster once it has one.
func (p *Pool) keepBorder(ctx context.Context, announced cluster.ID) {
	repeat(ctx, retryEvery, func() {
		p.border.forgetStrangers()
		own := p.config.Cluster()
		if own == announced {
			return
		}
		announced = own
		for _, m := range p.members() {
			_ = p.border.NotifyMerge([]*serf.Member{&m}) // Marks the strangers that are already in.
		}
		p.parting.Lock()
		defer p.parting.Unlock()
		if ctx.Err() == nil {
			_ = p.serf.Load().SetTags(p.tags(own)) // If the broadcast is late, a full exchange makes up for it.
		}
	})
}

// A guardedTransport sends nothing to strangers. Serf cannot expel a member, but
// one that it cannot probe fails, and is then reaped.
type guardedTransport struct {
	*memberlist.NetTransport
	border *border
}

func (t guardedTransport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if t.border.isStranger(to.Name) {
		return time.Now(), nil // After an error, the probe would not count as missed.
	}
	return t.NetTransport.WriteToAddress(packet, to)
}

func (t guardedTransport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	if t.border.isStranger(to.Name) {
		return nil, errStranger
	}
	return dialAfar(t.NetTransport, to, timeout)
}
