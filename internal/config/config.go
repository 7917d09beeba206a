// Package config reads and checks a node's settings, and follows their files while the node runs.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/bytesize"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// Config is one node's settings. It mirrors the config file, in which the field
// Node.DataDir is the key node.data_dir. Begin with Default or Load.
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
		// Plaintext allows both APIs to listen beyond loopback without TLS, as behind a mesh or a proxy.
		Plaintext bool
		TLS       struct {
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
		// HistoryAge is how long updates are kept beyond History, up to the size of Quota.
		HistoryAge time.Duration
	}
	Backup Backup
	Auth   struct {
		// Credentials is auth.tokens. Without any, the API is open.
		Credentials []Credential
	}
	Log struct {
		// Format and Level are for whoever makes the logger that Start takes. Format is
		// text or json, and Level is debug, info, warn or error.
		Format, Level string
		// Requests says which requests are logged: none, notable, writes or all.
		Requests string
		// Slow is how long a request must take to be logged for that. Zero logs none.
		Slow time.Duration
	}
	// Insecure allows listening beyond loopback without secrets, tokens and TLS.
	Insecure bool
	// PathsFromConfig makes Load take the file's relative paths from its directory, so that both can be moved together.
	PathsFromConfig bool
}

// Default returns the settings of a one-node cluster on loopback.
func Default() Config {
	var c Config
	c.Node.ID, c.Node.DataDir, c.Node.Role = 1, "data/node1", "voter"
	c.HTTP.Listen, c.Peer.Listen, c.Gossip.Listen = "127.0.0.1:7001", "127.0.0.1:7101", "127.0.0.1:7201"
	c.Cluster.Size, c.Cluster.Lease = 1, 40*time.Millisecond
	c.Lock.Strategy, c.Lock.MaxDelay = "central", 2*time.Millisecond
	c.Storage.Quota, c.Storage.History, c.Storage.HistoryAge = 8<<30, 128<<20, time.Hour
	c.Backup.Keep = 7 * 24 * time.Hour
	c.Log.Format, c.Log.Level, c.Log.Requests = "text", "info", "notable"
	c.Log.Slow = 250 * time.Millisecond
	return c
}

const (
	// A failover waits out a lease, and a write two delays. Both must fit well
	// within a request's time.
	maxLease    = 2 * time.Second
	maxMaxDelay = 250 * time.Millisecond
	minStorage  = 1 << 10
	maxStorage  = 1 << 40
)

// settle derives node.id, and names every setting that is wrong. closed is whether the API needs a token.
func (c *Config) settle(closed bool) error {
	// A placeholder is a token that anyone can guess, or a directory named ${HOME}. It comes first,
	// since the other checks would mislead, as by calling ${TOKEN} too short.
	for _, s := range c.settings() {
		if slices.ContainsFunc(s.texts(), placeholder.MatchString) {
			return fmt.Errorf("%s holds a placeholder such as ${NAME}, which Latchkey does not expand; put the value itself "+
				"in the variable %s, in the flag --%[1]s, or in a config file that only the node can read", s.key, s.variable())
		}
	}
	c.Node.Role, c.Log.Requests = cmp.Or(c.Node.Role, "voter"), cmp.Or(c.Log.Requests, "notable")
	return errors.Join(
		c.deriveID(),
		within("node.id", c.Node.ID, 1, 65535),
		refuse(c.Node.DataDir == "", "node.data_dir is empty; name a directory"),
		refuse(strings.HasPrefix(c.Node.DataDir, "~/"), "node.data_dir begins with ~, which only a shell expands; write the whole path, or ./~ for a directory of that name"),
		oneOf("node.role", c.Node.Role, "voter", "follower"),
		refuse((c.HTTP.TLS.CertFile == "") != (c.HTTP.TLS.KeyFile == ""), "http.tls.cert_file and http.tls.key_file go together; set both, or neither"),
		refuse(c.Etcd.Listen == "" && c.Etcd.Advertise != "", "etcd.advertise is set, but etcd's API is off; set etcd.listen too"),
		within("cluster.size", c.Cluster.Size, 1, cluster.MaxVoters),
		within("cluster.lease", c.Cluster.Lease, 0, maxLease),
		refuse(c.Cluster.SecretsFile != "" && len(c.Cluster.Secrets) > 0, "cluster.secrets and cluster.secrets_file are both set; keep one"),
		checkSecrets("cluster.secrets", c.Cluster.Secrets),
		oneOf("lock.strategy", c.Lock.Strategy, lockmgr.Names()...),
		within("lock.max_delay", c.Lock.MaxDelay, time.Microsecond, maxMaxDelay),
		within("storage.quota", bytesize.Size(c.Storage.Quota), minStorage, maxStorage),
		within("storage.history", bytesize.Size(c.Storage.History), minStorage, maxStorage),
		within("storage.history_age", c.Storage.HistoryAge, 0, 10*365*24*time.Hour),
		oneOf("log.format", c.Log.Format, "text", "json"),
		oneOf("log.level", c.Log.Level, "debug", "info", "warn", "error"),
		oneOf("log.requests", c.Log.Requests, audit.Levels...),
		within("log.slow", c.Log.Slow, 0, time.Hour),
		c.Backup.check(),
		c.checkCredentials(closed),
		c.checkAddresses(closed),
	)
}

func (c *Config) hasTokens() bool { return len(c.Auth.Credentials) > 0 }

func refuse(wrong bool, message string) error {
	if wrong {
		return errors.New(message)
	}
	return nil
}

func within[N ~int | ~int64](key string, n, least, most N) error {
	return refuse(n < least || n > most, fmt.Sprintf("%s %v is out of range; choose from %v to %v", key, n, least, most))
}

func oneOf(key, value string, choices ...string) error {
	return refuse(!slices.Contains(choices, value), fmt.Sprintf("%s %q is unknown; choose one of %s", key, value, strings.Join(choices, ", ")))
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

func (c *Config) checkAddresses(closed bool) error {
	var missing []string
	if len(c.Cluster.Secrets) == 0 && c.Cluster.SecretsFile == "" {
		missing = append(missing, "cluster.secrets")
	}
	if !closed {
		missing = append(missing, "auth.tokens")
	}
	bound := make(map[string]string)
	for _, s := range c.settings() {
		listens, address := strings.HasSuffix(s.key, ".listen"), fmt.Sprint(s.value())
		if !listens && !strings.HasSuffix(s.key, ".advertise") || address == "" && (!listens || s.key == "etcd.listen") {
			continue
		}
		host, port, err := net.SplitHostPort(address)
		number, badPort := strconv.ParseUint(port, 10, 16)
		if err != nil || badPort != nil || number == 0 && !listens {
			return fmt.Errorf("%s %q is not an address; write host:port, as in 127.0.0.1:7001", s.key, address)
		}
		if listens && number != 0 {
			if other, taken := bound[address]; taken {
				return fmt.Errorf("%s and %s are both %q; give each a port of its own", other, s.key, address)
			}
			bound[address] = s.key
		}
		// No name but localhost is trusted, since DNS may answer otherwise later.
		ip, _ := netip.ParseAddr(host)
		if !listens || c.Insecure || ip.IsLoopback() || strings.EqualFold(host, "localhost") {
			continue
		}
		if missing != nil {
			return fmt.Errorf("%s %q reaches beyond loopback; set %s, or else insecure: true if you trust the whole network", s.key, address, strings.Join(missing, " and "))
		}
		if (s.key == "http.listen" || s.key == "etcd.listen") && c.HTTP.TLS.CertFile == "" && !c.HTTP.Plaintext {
			return fmt.Errorf("%s %q reaches beyond loopback, where tokens would travel in the clear; set http.tls.cert_file and http.tls.key_file, "+
				"which latchkey init can make, or else http.plaintext: true if a mesh or a proxy encrypts the traffic", s.key, address)
		}
	}
	return nil
}

// placeholder matches what a shell or a template would have replaced: ${NAME},
// $(command) or {{ name }} anywhere, $NAME or %NAME% as the whole text or as the
// start of a path or an address. It is narrow, so that a random password passes.
var placeholder = regexp.MustCompile(`\$\{[A-Za-z_][\w.]*([:?-][^}]*)?\}|\$\([A-Za-z_<][\w ./-]*\)|\{\{[\w .|"'()-]+\}\}` +
	`|^(\$[A-Z_][A-Z0-9_]+|\$[a-z]+_[a-z_]+|%[A-Z_][A-Z0-9_]+%)($|/|:\d+$)`)

// IsFollower reports whether the node never votes.
func (c *Config) IsFollower() bool { return c.Node.Role == "follower" }

// Vote returns the settings that this node names for the cluster.
func (c *Config) Vote() cluster.Settings {
	return cluster.Settings{Strategy: c.Lock.Strategy, MaxDelay: c.Lock.MaxDelay, ReadLease: c.Cluster.Lease}
}

// AuditLevel returns log.requests.
func (c *Config) AuditLevel() audit.Level {
	return audit.Level(slices.Index(audit.Levels, c.Log.Requests))
}
