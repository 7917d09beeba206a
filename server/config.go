package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// Config is one node's settings. It mirrors the config file, in which the field
// Node.DataDir is the key node.data_dir. Begin with DefaultConfig or LoadConfig.
type Config struct {
	Node struct {
		// ID is from 1 to 65535, and unique. The highest coordinates.
		ID int
		// IDFrom, if set, replaces ID. It is a name that ends in an ordinal, such
		// as a StatefulSet's pod latchkey-0, and stands for that ordinal plus one.
		IDFrom  string
		DataDir string
		// Role is voter or follower. A follower copies the data and serves clients, and
		// never votes. Empty stands for voter.
		Role string
	}
	HTTP struct {
		// Listen is the host and port to bind; port 0 takes a free one. Advertise
		// is where others reach it, if that differs. So too for Peer and Gossip.
		Listen, Advertise string
		// Hosts are further names by which clients may address a node that has no
		// tokens. "*" allows any name, and with it DNS rebinding.
		Hosts []string
		TLS   struct {
			// CertFile and KeyFile turn HTTPS on. They are read again when they change.
			CertFile, KeyFile string
			// ClientCAFile has the authorities whose certificates stand for Auth.Credentials.
			ClientCAFile string
		}
	}
	// Etcd is the listener for etcd's API, which is off while Listen is empty. It shares HTTP.TLS.
	Etcd    struct{ Listen, Advertise string }
	Peer    struct{ Listen, Advertise string }
	Gossip  struct{ Listen, Advertise string }
	Cluster struct {
		// Size is how many nodes found the cluster. It is unused afterwards.
		Size int
		// Join has gossip addresses. The node's own may be among them.
		Join []string
		// Secrets protect gossip and peer links. The first is used, and all are accepted.
		Secrets []string
		// SecretsFile, in place of Secrets, names a file with one on each line.
		SecretsFile string
		// Lease is how long a read lease runs, unless round trips call for more. Zero
		// makes every read ask a majority.
		Lease time.Duration
	}
	// Lock is this node's vote: the cluster runs what most members name.
	Lock struct {
		// Strategy is one of lockmgr.Names.
		Strategy string
		// MaxDelay bounds message delay and clock skew, for synchronized-clocks.
		MaxDelay time.Duration
	}
	Storage struct {
		// Quota bounds the data, and History the updates kept for watchers and
		// lagging nodes. Both are in bytes.
		Quota, History int64
	}
	Auth struct {
		// Tokens and Credentials together are auth.tokens. Without any, the API is open.
		Tokens []struct {
			Token    string
			Prefix   string
			ReadOnly bool
		}
		// Credentials can also have a name, a file and several grants. LoadConfig puts
		// all entries here if any of them needs that.
		Credentials []Credential
	}
	Log struct {
		// Format and Level are for whoever makes the logger that Start takes. Format is
		// text or json, and Level is debug, info, warn or error.
		Format, Level string
		// Requests says which requests are logged: none, notable, writes or all.
		Requests string
	}
	// Insecure allows listening beyond loopback without secrets and tokens.
	Insecure bool
}

const roleVoter, roleFollower = "voter", "follower"

// DefaultConfig returns the settings of a one-node cluster on loopback.
func DefaultConfig() Config {
	var c Config
	c.Node.ID, c.Node.DataDir, c.Node.Role = 1, "data/node1", roleVoter
	c.HTTP.Listen, c.Peer.Listen, c.Gossip.Listen = "127.0.0.1:7001", "127.0.0.1:7101", "127.0.0.1:7201"
	c.Cluster.Size, c.Cluster.Lease = 1, 40*time.Millisecond
	c.Lock.Strategy, c.Lock.MaxDelay = "central", 2*time.Millisecond
	c.Storage.Quota, c.Storage.History = 8<<30, 128<<20
	c.Log.Format, c.Log.Level, c.Log.Requests = "text", "info", defaultLogRequests
	return c
}

const (
	defaultLogRequests = "notable"
	// A failover waits out a lease, and a write two delays. Both must fit well
	// within a request's time.
	maxLease    = 2 * time.Second
	maxMaxDelay = 250 * time.Millisecond
	minStorage  = 1 << 10
	maxStorage  = 1 << 40
)

// settle derives node.id, and names every setting that is wrong. closed is whether the API needs a token.
func (c *Config) settle(closed bool) error {
	// The other checks would mislead, as by calling ${TOKEN} too short.
	if err := c.checkPlaceholders(); err != nil {
		return err
	}
	errs := []error{
		c.deriveID(),
		within("node.id", c.Node.ID, 1, 65535),
		oneOf("node.role", cmp.Or(c.Node.Role, roleVoter), roleVoter, roleFollower),
		within("cluster.size", c.Cluster.Size, 1, cluster.MaxVoters),
		within("cluster.lease", c.Cluster.Lease, 0, maxLease),
		within("storage.quota", byteSize(c.Storage.Quota), minStorage, maxStorage),
		within("storage.history", byteSize(c.Storage.History), minStorage, maxStorage),
		oneOf("log.format", c.Log.Format, "text", "json"),
		oneOf("log.level", c.Log.Level, "debug", "info", "warn", "error"),
		oneOf("log.requests", cmp.Or(c.Log.Requests, defaultLogRequests), audit.Levels...),
		c.checkLock(), c.checkCredentials(closed), c.checkAddresses(closed),
	}
	if c.Node.DataDir == "" {
		errs = append(errs, errors.New("node.data_dir is empty; name a directory"))
	}
	if (c.HTTP.TLS.CertFile == "") != (c.HTTP.TLS.KeyFile == "") {
		errs = append(errs, errors.New("http.tls.cert_file and http.tls.key_file go together; set both, or neither"))
	}
	return errors.Join(errs...)
}

func (c *Config) hasTokens() bool { return len(credentialsOf(c.Auth)) > 0 }

func within[N ~int | ~int64](key string, n, least, most N) error {
	if n < least || n > most {
		return fmt.Errorf("%s %v is out of range; choose from %v to %v", key, n, least, most)
	}
	return nil
}

func oneOf(key, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return fmt.Errorf("%s %q is unknown; choose one of %s", key, value, strings.Join(choices, ", "))
	}
	return nil
}

func (c *Config) deriveID() error {
	if c.Node.IDFrom == "" {
		return nil
	}
	pod, _, _ := strings.Cut(c.Node.IDFrom, ".")
	ordinal, err := strconv.ParseUint(pod[strings.LastIndexByte(pod, '-')+1:], 10, 16)
	if err != nil {
		return fmt.Errorf("node.id_from %q does not end in an ordinal; give a name such as latchkey-0", c.Node.IDFrom)
	}
	c.Node.ID = int(ordinal) + 1
	return nil
}

func (c *Config) checkLock() error {
	return errors.Join(
		oneOf("lock.strategy", c.Lock.Strategy, lockmgr.Names()...),
		within("lock.max_delay", c.Lock.MaxDelay, time.Microsecond, maxMaxDelay))
}

func (c *Config) checkAddresses(closed bool) error {
	addresses := map[string]string{
		"http.listen": c.HTTP.Listen, "peer.listen": c.Peer.Listen, "gossip.listen": c.Gossip.Listen,
		"http.advertise": c.HTTP.Advertise, "peer.advertise": c.Peer.Advertise, "gossip.advertise": c.Gossip.Advertise,
	}
	if c.Etcd.Listen != "" {
		addresses["etcd.listen"], addresses["etcd.advertise"] = c.Etcd.Listen, c.Etcd.Advertise
	} else if c.Etcd.Advertise != "" {
		return errors.New("etcd.advertise is set, but etcd's API is off; set etcd.listen too")
	}
	for _, key := range slices.Sorted(maps.Keys(addresses)) {
		address, listens := addresses[key], strings.HasSuffix(key, ".listen")
		if address == "" && !listens {
			continue
		}
		host, port, err := net.SplitHostPort(address)
		number, badPort := strconv.ParseUint(port, 10, 16)
		if err != nil || badPort != nil || number == 0 && !listens {
			return fmt.Errorf("%s %q is not an address; write host:port, as in 127.0.0.1:7001", key, address)
		}
		if missing := c.missingProtection(closed); listens && missing != "" && !isLoopback(host) {
			return fmt.Errorf("%s %q reaches beyond loopback; set %s, or else insecure: true if you trust the whole network", key, address, missing)
		}
	}
	return nil
}

func (c *Config) missingProtection(closed bool) string {
	var missing []string
	if len(c.Cluster.Secrets) == 0 && c.Cluster.SecretsFile == "" && !c.Insecure {
		missing = append(missing, "cluster.secrets")
	}
	if !closed && !c.Insecure {
		missing = append(missing, "auth.tokens")
	}
	return strings.Join(missing, " and ")
}

// isLoopback trusts no name but localhost, since DNS may answer otherwise later.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (c *Config) vote() cluster.Settings {
	return cluster.Settings{Strategy: c.Lock.Strategy, MaxDelay: c.Lock.MaxDelay, Lease: c.Cluster.Lease}
}
