package gossip

import (
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// label keeps the gossip of other programs out.
	label = "latchkey"
	// reapAfter is how long a dead run is remembered, and its address retried.
	reapAfter = 30 * time.Second
)

// create starts serf on the port, once the address to advertise is known.
func (p *Pool) create(events chan<- serf.Event, own cluster.ID) (*serf.Serf, error) {
	conf := tuned()
	conf.NodeName, conf.Tags = nameOf(p.config.Self), p.tags(own)
	conf.EventCh, conf.Merge = events, p.border
	conf.LogOutput, conf.Logger = nil, p.serfLog
	list, advertised := conf.MemberlistConfig, p.own.advertised.Load()
	list.Logger, list.Keyring, list.Transport = p.serfLog, p.keyring, guardedTransport{p.own.transport, p.border}
	list.AdvertiseAddr, list.AdvertisePort = advertised.Addr().String(), int(advertised.Port())
	created, err := serf.Create(conf)
	if err != nil {
		return nil, fmt.Errorf("gossip cannot announce peer.advertise %q, http.advertise %q and etcd.advertise %q: %w",
			p.config.PeerAddr, p.config.HTTPAddr, p.config.EtcdAddr, err)
	}
	return created, nil
}

// tags are as long without a cluster as with one, so if they fit once they always do.
func (p *Pool) tags(own cluster.ID) map[string]string {
	tags := map[string]string{peerTag: p.config.PeerAddr, httpTag: p.config.HTTPAddr, clusterTag: own.String(), careTag: p.care.text()}
	if p.config.EtcdAddr != "" {
		tags[etcdTag] = p.config.EtcdAddr
	}
	if p.config.NeverVotes {
		tags[roleTag] = followerRole
	}
	return tags
}

// tuned returns settings for a handful of nodes in one region.
func tuned() *serf.Config {
	conf := serf.DefaultConfig()
	conf.DisableCoordinates = true
	// Names are unique, and losing a vote on one would shut serf down.
	conf.EnableNameConflictResolution = false
	// Leaving waits for two broadcasts.
	conf.BroadcastTimeout, conf.LeavePropagateDelay = 90*time.Millisecond, 0
	conf.ReconnectTimeout, conf.TombstoneTimeout, conf.ReapInterval = reapAfter, reapAfter, time.Second

	list := conf.MemberlistConfig
	list.Label = label
	// A failure is declared one probe and three intervals of suspicion after the
	// wait for that probe: in about 450 ms, well ahead of the heartbeat timeout.
	// Neither multiplier may stretch that.
	list.ProbeInterval, list.ProbeTimeout = 100*time.Millisecond, 50*time.Millisecond
	list.SuspicionMult, list.SuspicionMaxTimeoutMult, list.AwarenessMaxMultiplier = 3, 1, 1
	list.GossipInterval = 40 * time.Millisecond
	// A full exchange makes up for a lost broadcast.
	list.PushPullInterval = 5 * time.Second
	// A join takes a round trip, also from afar. One that hangs in a partition delays
	// the one that would heal it.
	list.TCPTimeout = time.Second
	// Packets are tiny, and compressing them would be most of the idle cost.
	list.EnableCompression = false
	return conf
}

// newKeyring derives an AES-256 key from each secret. It returns nil for none.
func newKeyring(secrets []string) (*memberlist.Keyring, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	var keys [][]byte
	for _, secret := range secrets {
		key, err := hkdf.Key(sha256.New, []byte(secret), nil, "latchkey gossip", 32)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return memberlist.NewKeyring(keys, keys[0])
}

// addrOf returns the gossip address of a serf member.
func addrOf(m serf.Member) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(m.Addr)
	return netip.AddrPortFrom(ip.Unmap(), m.Port)
}
