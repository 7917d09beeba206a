package config

import (
	"encoding/csv"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/bytesize"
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

func (s setting) value() any { return reflect.ValueOf(s.field).Elem().Interface() }

func (s setting) isList() bool { return reflect.TypeOf(s.value()).Kind() == reflect.Slice }

func (c *Config) settings() []setting {
	return []setting{
		{"node.id", &c.Node.ID, "this node's `number`, from 1 to 65535; the highest coordinates"},
		{"node.id_from", &c.Node.IDFrom, "a `name` such as latchkey-0, whose ordinal plus one is node.id"},
		{"node.data_dir", &c.Node.DataDir, "the `directory` for this node's data"},
		{"node.role", (*choice)(&c.Node.Role), "this node's `role`: voter, or follower for one that serves clients and never votes"},
		{"http.listen", &c.HTTP.Listen, "the `address` of the API"},
		{"http.advertise", &c.HTTP.Advertise, "the `address` at which clients reach the API, if not http.listen"},
		{"http.hosts", &c.HTTP.Hosts, "further `names` by which clients address a node that has no tokens"},
		{"http.plaintext", &c.HTTP.Plaintext, "allow both APIs beyond loopback without TLS, as behind a mesh or a proxy"},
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
		{"storage.quota", (*bytesize.Size)(&c.Storage.Quota), "the `size` to which the data may grow"},
		{"storage.history", (*bytesize.Size)(&c.Storage.History), "the `size` of history that is kept in any case"},
		{"storage.history_age", &c.Storage.HistoryAge, "the `duration` for which history is kept beyond that, up to the size of the quota"},
		{"backup.to", &c.Backup.To, "the `place` of a continuous archive: s3://bucket/path, or a directory that every node mounts"},
		{"backup.recipients", &c.Backup.Recipients, "the public `keys`, from age-keygen, to which the archive is encrypted"},
		{"backup.plaintext", &c.Backup.Plaintext, "allow an archive that is not encrypted"},
		{"backup.keep", &c.Backup.Keep, "the `duration` for which a restore can reach back"},
		{"auth.tokens", &c.Auth.Credentials, "the API's `tokens`; other users can see flags, so prefer the file"},
		{"log.format", (*choice)(&c.Log.Format), "the log's `format`: text or json"},
		{"log.level", (*choice)(&c.Log.Level), "the lowest `level` logged: debug, info, warn or error"},
		{"log.requests", (*choice)(&c.Log.Requests), "which `requests` are logged with their callers: none, notable, writes or all"},
		{"log.slow", &c.Log.Slow, "the `duration` from which a request is logged as slow; 0s logs none"},
		{"insecure", &c.Insecure, "allow listening beyond loopback without secrets, tokens and TLS"},
		{"paths_from_config", &c.PathsFromConfig, "take the config file's relative paths from its directory"},
	}
}

// rebase makes the setting's relative paths start at dir.
func (s setting) rebase(dir string) {
	move := func(path *string) {
		// A placeholder or a ~ must stay in front, to be refused.
		if *path != "" && !filepath.IsAbs(*path) && !placeholder.MatchString(*path) && !strings.HasPrefix(*path, "~/") {
			*path = filepath.Join(dir, *path)
		}
	}
	switch field := s.field.(type) {
	case *string:
		if strings.HasSuffix(s.key, "_file") || strings.HasSuffix(s.key, "_dir") || s.key == "backup.to" && !strings.Contains(*field, ":") {
			move(field)
		}
	case *[]Credential:
		for i := range *field {
			move(&(*field)[i].TokenFile)
		}
	}
}

// A choice is one of a few words, in any letter case.
type choice string

// set reads a value of the file, or the text of a flag or a variable. Unlike
// viper's conversions it guesses nothing: 5 is no duration, and 010 no name.
func (s setting) set(value any) (err error) {
	text := strings.TrimSpace(fmt.Sprint(value))
	if number, ok := value.(float64); ok { // As JSON may write a size.
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	var want string
	switch field := s.field.(type) {
	case *[]string:
		*field, err = parseList("entry", value, parseText)
	case *[]Credential:
		*field, err = parseCredentials(value)
	case *string:
		want = "text, in quotes if it looks like a number"
		*field, err = parseText(value)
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
	case *bytesize.Size:
		want = "a size such as 512MiB or 8GiB"
		*field, err = bytesize.Parse(text)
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

// texts returns the free text in a setting's value.
func (s setting) texts() (texts []string) {
	switch field := s.field.(type) {
	case *string:
		return []string{*field}
	case *[]string:
		return *field
	case *[]Credential:
		for _, c := range *field {
			texts = append(texts, c.Name, c.Token, c.TokenFile)
			for _, g := range c.Grants {
				texts = append(texts, "/"+g.Prefix) // A prefix such as $SYS/ is an ordinary key's.
			}
		}
	}
	return texts
}

func parseText(value any) (string, error) {
	text, ok := value.(string)
	return strings.TrimSpace(text), refuse(!ok, "it is not text; put it in quotes")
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

// parseList reads a list, or text with commas between its entries. An error calls an entry by the noun.
func parseList[T any](noun string, value any, parse func(any) (T, error)) (list []T, err error) {
	var entries []any
	switch value := value.(type) {
	case []any:
		list, entries = []T{}, value
	case []string: // A flag may be repeated, and may have quotes as CSV does.
		for i, text := range value {
			if unquoted, err := csv.NewReader(strings.NewReader(text)).Read(); err == nil {
				value[i] = strings.Join(unquoted, ",")
			}
		}
		return parseList(noun, strings.Join(value, ","), parse)
	case string:
		for _, entry := range split(value, ",") {
			entries = append(entries, entry)
		}
	default:
		return nil, errors.New("this must be a list")
	}
	for i, entry := range entries {
		parsed, err := parse(entry)
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", noun, i+1, err)
		}
		list = append(list, parsed)
	}
	return list, nil
}

// split returns the parts of text that are not blank, without the space around them.
func split(text, separator string) (parts []string) {
	for part := range strings.SplitSeq(text, separator) {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}
