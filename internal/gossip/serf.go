package gossip

import (
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"
)

const (
	// label keeps the gossip of other programs out.
	label = "latchkey"
	// reapAfter is how long a dead run is remembered, and its address retried.
	reapAfter = 30 * time.Second
)

// create binds the port and starts serf on it.
func (p *Pool) create(events chan<- serf.Event) error {
	conf := tuned()
	conf.NodeName = nameOf(p.config.Self)
	conf.Tags = map[string]string{peerTag: p.config.PeerAddr, httpTag: p.config.HTTPAddr}
	conf.EventCh = events
	conf.LogOutput, conf.Logger = nil, log.New(logAdapter{p.config.Logger, p.trouble, &p.accusations}, "", 0)
	list := conf.MemberlistConfig
	list.Logger = conf.Logger

	var err error
	if list.Keyring, err = newKeyring(p.config.Secrets); err != nil {
		return fmt.Errorf("cluster.secrets: %w", err)
	}
	transport, err := p.own.bind(p.config.Listen, conf.Logger)
	if err != nil {
		return fmt.Errorf("gossip.listen %q: %w; choose a free port on an address of this machine", p.config.Listen, err)
	}
	if err := p.own.advertise(p.config.Advertise, transport); err != nil {
		_ = transport.Shutdown()
		return fmt.Errorf("gossip.advertise %q: %w; set it to a host:port at which the other nodes reach this one", p.config.Advertise, err)
	}
	list.Transport = transport
	list.AdvertiseAddr, list.AdvertisePort = p.own.advertised.Addr().String(), int(p.own.advertised.Port())
	if p.serf, err = serf.Create(conf); err != nil {
		_ = transport.Shutdown()
		return fmt.Errorf("gossip cannot announce peer.advertise %q and http.advertise %q: %w", p.config.PeerAddr, p.config.HTTPAddr, err)
	}
	return nil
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
	// A join that hangs in a partition delays the one that would heal it.
	list.TCPTimeout = 400 * time.Millisecond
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
