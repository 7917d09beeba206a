package server

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A setting ties a key of the file to a field of a Config. The flag and the
// environment variable follow from the key.
type setting struct {
	key string
	// field points into the Config. Its type says how a value is read.
	field any
	usage string
}

func (s setting) variable() string {
	return "LATCHKEY_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func (c *Config) settings() []setting {
	return []setting{
		{"node.id", &c.Node.ID, "this node's `number`, from 1 to 65535; the highest coordinates"},
		{"node.id_from", &c.Node.IDFrom, "a `name` such as latchkey-0, whose ordinal plus one is node.id"},
		{"node.data_dir", &c.Node.DataDir, "the `directory` for this node's data"},
		{"node.role", (*choice)(&c.Node.Role), "this node's `role`: voter, or follower for one that serves clients and never votes"},
		{"http.listen", &c.HTTP.Listen, "the `address` of the API"},
		{"http.advertise", &c.HTTP.Advertise, "the `address` at which clients reach the API, if not http.listen"},
		{"http.hosts", &c.HTTP.Hosts, "further `names` by which clients address a node that has no tokens"},
		{"http.tls.cert_file", &c.HTTP.TLS.CertFile, "the PEM `file` with the certificate chain for HTTPS"},
		{"http.tls.key_file", &c.HTTP.TLS.KeyFile, "the PEM `file` with that certificate's key"},
		{"http.tls.client_ca_file", &c.HTTP.TLS.ClientCAFile, "the PEM `file` with the authorities of client certificates"},
		{"etcd.listen", &c.Etcd.Listen, "the `address` for etcd's API, which is off without one"},
		{"etcd.advertise", &c.Etcd.Advertise, "the `address` at which clients reach etcd's API, if not etcd.listen"},
		{"peer.listen", &c.Peer.Listen, "the `address` for links between nodes"},
		{"peer.advertise", &c.Peer.Advertise, "the `address` that other nodes dial, if not peer.listen"},
		{"gossip.listen", &c.Gossip.Listen, "the `address` for gossip, over TCP and UDP"},
		{"gossip.advertise", &c.Gossip.Advertise, "the `address` that other nodes gossip to, if not gossip.listen"},
		{"cluster.size", &c.Cluster.Size, "the `number` of nodes that found the cluster"},
		{"cluster.join", &c.Cluster.Join, "gossip `addresses` of the cluster's nodes"},
		{"cluster.secrets", &c.Cluster.Secrets, "`secrets` for gossip and peer links; other users can see flags, so prefer the file"},
		{"cluster.secrets_file", &c.Cluster.SecretsFile, "a `file` with one secret on each line, in place of cluster.secrets"},
		{"cluster.lease", &c.Cluster.Lease, "the `duration` of a read lease; 0 turns leases off"},
		{"lock.strategy", (*choice)(&c.Lock.Strategy), "the lock `algorithm`: " + strings.Join(lockmgr.Names(), ", ")},
		{"lock.max_delay", &c.Lock.MaxDelay, "the `duration` that bounds delay and skew, for synchronized-clocks"},
		{"storage.quota", (*byteSize)(&c.Storage.Quota), "the `size` to which the data may grow"},
		{"storage.history", (*byteSize)(&c.Storage.History), "the `size` of history kept for watchers and lagging nodes"},
		{"auth.tokens", &c.Auth, "the API's `tokens`; other users can see flags, so prefer the file"},
		{"log.format", (*choice)(&c.Log.Format), "the log's `format`: text or json"},
		{"log.level", (*choice)(&c.Log.Level), "the lowest `level` logged: debug, info, warn or error"},
		{"log.requests", (*choice)(&c.Log.Requests), "which `requests` are logged with their callers: none, notable, writes or all"},
		{"insecure", &c.Insecure, "allow listening beyond loopback without secrets and tokens"},
	}
}

// A choice is one of a few words, in any letter case.
type choice string

// set reads a value of the file, or the text of a flag or a variable. Unlike
// viper's conversions it guesses nothing: 5 is no duration, and 010 no name.
func (s setting) set(value any) (err error) {
	text := strings.TrimSpace(fmt.Sprint(value))
	if number, ok := value.(float64); ok { // All that JSON has.
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	var want string
	switch field := s.field.(type) {
	case *[]string:
		*field, err = parseList(value)
	case *authSection:
		*field, err = parseTokens(value)
	case *string:
		*field = text
		if !isText(value) {
			err, want = strconv.ErrSyntax, "text, in quotes if it looks like a number"
		}
	case *choice:
		*field = choice(strings.ToLower(text))
	case *int:
		want = "a whole number"
		*field, err = strconv.Atoi(text)
	case *bool:
		want = "true or false"
		*field, err = parseBool(text)
	case *time.Duration:
		want = "a duration with its unit, such as 250ms"
		*field, err = duration.Parse(text)
	case *byteSize:
		want = "a size such as 512MiB or 8GiB"
		*field, err = parseSize(text)
	}
	switch {
	case err == nil:
		return nil
	case want == "": // Lists hold secrets, which must not be repeated.
		return fmt.Errorf("%s: %w", s.key, err)
	default:
		return fmt.Errorf("%s %q is not valid; write %s", s.key, text, want)
	}
}

func (s setting) isList() bool {
	switch s.field.(type) {
	case *[]string, *authSection:
		return true
	}
	return false
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok
}

func parseBool(text string) (bool, error) {
	text = strings.ToLower(text)
	switch text {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(text)
}

// entries reads a list, or text with commas between its entries.
func entries(value any) (list []any, err error) {
	switch value := value.(type) {
	case []any:
		return value, nil
	case []string: // From a flag.
		return entries(strings.Join(value, ","))
	case string:
		for entry := range strings.SplitSeq(value, ",") {
			entry = strings.TrimSpace(entry)
			if entry != "" {
				list = append(list, entry)
			}
		}
		return list, nil
	}
	return nil, errors.New("this must be a list")
}

func parseList(value any) (texts []string, err error) {
	list, err := entries(value)
	for i, entry := range list {
		text, ok := entry.(string)
		if !ok {
			return nil, fmt.Errorf("entry %d is not text; put it in quotes", i+1)
		}
		texts = append(texts, strings.TrimSpace(text))
	}
	return texts, err
}

// A byteSize is a number of bytes.
type byteSize int64

var (
	sizeSyntax = regexp.MustCompile(`^([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?$`)
	sizeUnits  = []string{"B", "KiB", "MiB", "GiB", "TiB"}
)

// parseSize reads 8GiB and Kubernetes's 8Gi as powers of 1,024, and 8GB as of 1,000.
func parseSize(text string) (byteSize, error) {
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, strconv.ErrSyntax
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	step := 1000.0
	if parts[3] == "i" {
		step = 1024
	}
	for range strings.Index(" kmgt", parts[2]) {
		size *= step
	}
	return byteSize(min(size, 1<<62)), err
}

func (b byteSize) String() string {
	unit := 0
	for ; b != 0 && b%1024 == 0 && unit < len(sizeUnits)-1; unit++ {
		b /= 1024
	}
	return strconv.FormatInt(int64(b), 10) + sizeUnits[unit]
}
