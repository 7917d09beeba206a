package config

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	// Poll is how often files are to be read. Reading them, unlike asking for file events, sees every
	// way of saving: in place, by rename, by a swap of symbolic links, and over a network file system.
	Poll = 100 * time.Millisecond
	// settlePolls is how long content must stand before it counts as saved. It covers an editor's save.
	settlePolls = 5
)

// Live is the config of a running node. It takes up changes of auth.tokens, log.requests and the
// lock settings, and notes those of the other keys, which wait for a restart.
type Live struct {
	Tokens *auth.Keyring
	// Secrets and ClientCAs are as at the start. ClientCAs is nil unless clients may show certificates.
	Secrets   []string
	ClientCAs []*x509.Certificate

	log   *slog.Logger
	apply func(*Config)

	mu sync.Mutex
	// running is in force, and wanted is the last valid config. ignored is set if an invalid one has followed.
	running, wanted Config
	ignored         bool
	// trusted has the entries of the last config that was known to be whole, and is nil while the
	// API is open. allowed has those in force, and restrained the places of those that ask for more.
	trusted, allowed []Credential
	restrained       []string
	// The files that the config names: as at the start, as in force, and as the last polls have found them.
	atStart, inForce, polled files
	polls                    int
	// waiting has the keys whose new values take a restart, and problems all that differs from the files.
	waiting, problems []string
}

// Open checks c, derives its node.id, and reads the files that it names.
func Open(c *Config) (*Live, error) {
	if err := c.settle(c.hasTokens()); err != nil {
		return nil, err
	}
	l := &Live{running: *c, wanted: *c}
	l.atStart = readFiles(l.wanted.paths())
	entries, errs := l.atStart.entries(c.Auth.Credentials)
	if len(entries) > 0 { // A token's file may have been deleted to revoke it, which must not keep the node down.
		errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })
		l.trusted, l.allowed = l.atStart.withTokens(c.Auth.Credentials), l.atStart.withTokens(c.Auth.Credentials)
	}
	if f, named := l.atStart[c.HTTP.TLS.ClientCAFile]; named {
		if l.ClientCAs = pki.Certificates([]byte(f.text)); l.ClientCAs == nil {
			errs = append(errs, fmt.Errorf("http.tls.client_ca_file %q: %w; name a readable PEM file of authorities",
				c.HTTP.TLS.ClientCAFile, cmp.Or(f.err, errors.New("it holds no certificate"))))
		}
	}
	secrets, err := c.secrets(l.atStart)
	l.Tokens, l.Secrets = auth.NewKeyring(entries, secrets...), secrets
	return l, errors.Join(append(errs, err)...)
}

// Attach must come before the other methods. apply gets the config in force after each change of
// log.requests or of a lock setting.
func (l *Live) Attach(log *slog.Logger, apply func(*Config)) {
	l.log, l.apply = log, apply
	l.use(l.atStart)
}

// paths returns those whose content a reload looks at.
func (c *Config) paths() []string {
	paths := []string{c.Cluster.SecretsFile, c.HTTP.TLS.ClientCAFile}
	for _, e := range c.Auth.Credentials {
		paths = append(paths, e.TokenFile)
	}
	return paths
}

// Watcher returns what to call at each Poll to follow the file at path. Its arguments are those of Load.
func (l *Live) Watcher(path string, flags *pflag.FlagSet) (poll func()) {
	var last file
	var polls int
	var whole bool
	seen, _ := os.Stat(path)
	return func() {
		f, info := readFile(path)
		// A file that comes where there was none may be one that is still being written.
		replaced := seen != nil && info != nil && !os.SameFile(seen, info)
		if seen, polls = info, polls+1; replaced || f != last {
			last, polls, whole = f, 0, replaced
		}
		if polls == settlePolls {
			l.load(path, f, flags, whole)
		}
	}
}

// Reload reads the file at path at once, and takes it to be whole.
func (l *Live) Reload(path string, flags *pflag.FlagSet) {
	f, _ := readFile(path)
	l.load(path, f, flags, true)
}

func (l *Live) load(path string, f file, flags *pflag.FlagSet, whole bool) {
	c, given, err := parse(path, f, flags)
	named := readFiles(append(c.paths(), l.paths()...))

	l.mu.Lock()
	defer l.mu.Unlock()
	// Only a restart opens the API. A list that is written as empty shuts everybody out.
	closed := c.hasTokens() || l.trusted != nil && c.Auth.Credentials != nil
	if err = cmp.Or(err, c.settle(closed)); err != nil {
		l.ignored = true
		l.log.Error("the changed config is ignored, and the node runs on as it was", "error", err)
		return
	}
	if closed || l.trusted == nil {
		l.running.Auth = c.Auth
	}
	if asked := named.withTokens(c.Auth.Credentials); closed && (whole || l.trusted == nil) {
		l.trusted, l.allowed, l.restrained = asked, asked, nil
	} else if closed {
		l.allowed, l.restrained = restrain(asked, l.trusted, l.allowed)
	}
	l.adoptSettings(&c, given)
	l.wanted, l.ignored = c, false
	l.use(named)
}

// adoptSettings keeps a lock setting that is no longer named, since the file may be half written.
func (l *Live) adoptSettings(c *Config, given values) {
	written, before := c.Lock, l.running
	if given["lock.strategy"] == nil {
		c.Lock.Strategy = before.Lock.Strategy
	}
	if given["lock.max_delay"] == nil {
		c.Lock.MaxDelay = before.Lock.MaxDelay
	}
	log := l.log.With("lock.strategy", c.Lock.Strategy, "lock.max_delay", c.Lock.MaxDelay)
	if c.Lock != written {
		log.Warn("a lock setting is gone from the config, and keeps its value until the next start; name the value that you want")
	}
	if c.Lock != before.Lock {
		log.Info("this node's vote has changed; the cluster runs what most members name")
	}
	l.running.Lock, l.running.Log.Requests = c.Lock, c.Log.Requests
	if c.Lock != before.Lock || c.Log.Requests != before.Log.Requests {
		l.apply(&l.running)
	}
}

// paths lets its caller read the files without the lock, which a hung disk must not keep from the status.
func (l *Live) paths() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(l.running.paths(), l.wanted.paths()...)
}

// PollFiles follows the files that the config names, whatever becomes of the config itself.
func (l *Live) PollFiles() {
	named := readFiles(l.paths())

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.polls++; !maps.Equal(named, l.polled) {
		l.polled, l.polls = named, 0
	}
	now := maps.Clone(l.inForce) // A reload may have named further files meanwhile.
	if maps.Copy(now, named); l.polls >= settlePolls && !maps.Equal(now, l.inForce) {
		l.use(now)
	}
}

// use puts the tokens in force, and notes each way in which the node differs from its files.
func (l *Live) use(named files) {
	l.inForce, l.polls, l.waiting, l.problems = named, 0, nil, nil
	// Any token may read the problems, so their causes stay in the log.
	complain := func(problem string, cause ...any) {
		l.problems = append(l.problems, problem)
		l.log.Warn(problem, cause...)
	}
	entries, disabled := named.entries(l.allowed)
	if l.trusted != nil && l.Tokens.Replace(entries) {
		l.log.Info("changed tokens are in force", "tokens", len(entries))
	}
	if l.trusted != nil && !l.running.hasTokens() {
		complain("auth.tokens is empty, so the node refuses everybody; after a restart it would need no token")
	}
	if l.restrained != nil {
		complain("the config was saved in place and may be cut off, so what it adds to entry " + strings.Join(l.restrained, ", ") +
			" of auth.tokens waits; if the file is whole, send SIGHUP")
	}
	if disabled != nil {
		complain("an entry of auth.tokens is disabled, since its token_file is missing or invalid; the log gives the reason", "error", errors.Join(disabled...))
	}
	if _, err := l.wanted.secrets(named); err != nil {
		complain("cluster.secrets_file is invalid, so the node could not start again; the log gives the reason", "error", err)
	}
	running := l.running.settings()
	readOnce := map[string]string{"cluster.secrets_file": l.wanted.Cluster.SecretsFile, "http.tls.client_ca_file": l.wanted.HTTP.TLS.ClientCAFile}
	for i, s := range l.wanted.settings() {
		if path := readOnce[s.key]; fmt.Sprint(s.value()) != fmt.Sprint(running[i].value()) || named[path] != l.atStart[path] {
			l.waiting = append(l.waiting, s.key)
		}
	}
	if l.waiting != nil {
		complain("a change of " + strings.Join(l.waiting, ", ") + " waits for a restart; restart the node, or undo the change")
	}
}

// Report returns the keys that wait for a restart, and each way in which the node differs from its files.
func (l *Live) Report() (waiting, problems []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ignored {
		problems = []string{"its config is invalid, so it keeps its earlier tokens and settings; its log gives the reason"}
	}
	return l.waiting, append(problems, l.problems...)
}
