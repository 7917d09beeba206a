package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// Reload takes from config the settings that need no restart: auth.tokens,
// log.requests, and lock.strategy and lock.max_delay as this node's new vote. It
// never opens an API that has tokens. The other settings that differ are logged,
// and shown in the status. A bad config is logged and changes nothing.
func (s *Server) Reload(config Config) {
	s.reloader.applyDraft(&draft{config: config, names: func(string) bool { return true }, whole: true}, readFiles(config.namedFiles()...))
}

// WatchConfig calls Reload whenever the file at path is saved, until the server
// closes. It returns at once. Its arguments are those of LoadConfig.
//
// A file counts as saved once it, and the files that it names, have stood for half a
// second. One that no longer names a lock setting may be only half written, so that
// setting stays as it is.
func (s *Server) WatchConfig(path string, flags *pflag.FlagSet) {
	if path == "" {
		return
	}
	// The first version is loaded too: it may be later than the one that Start had.
	var last *draft
	var saves settler
	seen, _ := os.Stat(path)
	s.every(filePoll, func() {
		now, _ := os.Stat(path)
		files := readFiles(path)
		if after, _ := os.Stat(path); now != nil && !os.SameFile(now, after) {
			return // It is not known which of the two was read.
		}
		// A file that comes where there was none may be one that is still being written.
		replaced := seen != nil && now != nil && !os.SameFile(seen, now)
		if seen = now; last == nil || files[path] != last.file || replaced {
			last, saves = parseDraft(path, files[path], flags), settler{}
			last.whole = replaced
		}
		maps.Copy(files, readFiles(last.config.namedFiles()...))
		if saves.settled(files, time.Now()) {
			s.reloader.applyDraft(last, files)
		}
	})
}

// ReloadFile reads the file at path at once, and treats it as WatchConfig treats
// one that was replaced.
func (s *Server) ReloadFile(path string, flags *pflag.FlagSet) {
	d := parseDraft(path, readFiles(path)[path], flags)
	d.whole = true
	s.reloader.applyDraft(d, readFiles(d.config.namedFiles()...))
}

// A draft is one version of the config file, and what it says.
type draft struct {
	file   savedFile
	config Config
	// names reports whether a key is given, and not left to its default.
	names func(key string) bool
	err   error
	// whole is set unless it was saved in place, and so may be cut off.
	whole bool
}

func parseDraft(path string, file savedFile, flags *pflag.FlagSet) *draft {
	if file.failure != nil {
		return &draft{file: file, err: fmt.Errorf("cannot read the config %s: %w", path, file.failure)}
	}
	config, sources, err := parseConfig(path, []byte(file.content), flags)
	return &draft{file: file, config: config, names: sources.IsSet, err: err}
}

// A reloader keeps the settings of a running node, and changes those that can change.
type reloader struct {
	log    *slog.Logger
	tokens *auth.Keyring
	trail  *audit.Trail
	vote   func(cluster.Settings)
	// atStart has the files as the node read them when it started.
	atStart snapshot

	mu      sync.Mutex
	running Config
	// waiting has the keys whose new values take a restart.
	waiting []string
	// badConfig is set while the latest save is ignored.
	badConfig, badSecrets bool

	// trusted has the entries of the last config that was known to be whole, and is nil while the
	// API is open. allowed has those in force, and restrained the places of those that ask for more.
	trusted, allowed []Credential
	restrained       []int
	// disabled has the faults of the token files.
	disabled   error
	tokenSaves settler
}

func (r *reloader) applyDraft(d *draft, files snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.err != nil {
		r.conclude(d.err)
		return
	}
	config := d.config
	if !d.names("lock.strategy") {
		config.Lock.Strategy = r.running.Lock.Strategy
	}
	if !d.names("lock.max_delay") {
		config.Lock.MaxDelay = r.running.Lock.MaxDelay
	}
	if config.Lock != d.config.Lock {
		r.log.Warn("a lock setting is gone from the config, and keeps its value until the next start; name the value that you want",
			"lock.strategy", config.Lock.Strategy, "lock.max_delay", config.Lock.MaxDelay)
	}
	r.conclude(r.adopt(config, files, d.whole))
}

func (r *reloader) conclude(err error) {
	r.badConfig = err != nil
	if err != nil {
		r.log.Error("the changed config is ignored, and the node runs on as it was", "error", err)
	}
}

// adopt changes nothing if it fails.
func (r *reloader) adopt(config Config, files snapshot, whole bool) error {
	// Only a restart opens the API. A list that is written as empty shuts everybody out.
	closed := config.hasTokens() || r.trusted != nil && config.Auth.Credentials != nil
	if err := config.settle(closed); err != nil {
		return err
	}
	if closed || r.trusted == nil {
		r.adoptTokens(config.Auth, files, whole)
	}
	_, err := config.secrets(files)
	if r.badSecrets = err != nil; r.badSecrets {
		r.log.Error("the node could not start again with its config", "error", err)
	}
	if config.Lock != r.running.Lock {
		r.running.Lock = config.Lock
		r.vote(r.running.vote())
		r.log.Info("this node's vote has changed; the cluster runs what most members name",
			"lock.strategy", config.Lock.Strategy, "lock.max_delay", config.Lock.MaxDelay)
	}
	r.running.Log.Requests = config.Log.Requests
	r.trail.SetLevel(config.auditLevel())
	r.waiting = r.differences(&config, files)
	if r.waiting != nil {
		r.log.Warn("some changed settings take effect only at the next start", "settings", r.waiting)
	}
	return nil
}

// differences returns the keys in which a config differs from the running one.
func (r *reloader) differences(config *Config, files snapshot) (keys []string) {
	running := r.running.settings()
	readOnce := map[string]string{"cluster.secrets_file": config.Cluster.SecretsFile, "http.tls.client_ca_file": config.HTTP.TLS.ClientCAFile}
	for i, wanted := range config.settings() {
		path := readOnce[wanted.key]
		if !reflect.DeepEqual(wanted.value(), running[i].value()) || files[path] != r.atStart[path] {
			keys = append(keys, wanted.key)
		}
	}
	return keys
}

func (r *reloader) adoptTokens(section authSection, files snapshot, whole bool) {
	r.running.Auth = section
	wanted, _ := withTokens(credentialsOf(section), files)
	if r.trusted == nil && len(wanted) == 0 {
		return
	}
	if whole || r.trusted == nil {
		r.trusted, r.allowed, r.restrained = append([]Credential{}, wanted...), wanted, nil
	} else if r.allowed, r.restrained = restrain(wanted, r.trusted, r.allowed); r.restrained != nil {
		r.log.Warn(r.restraints())
	}
	if len(wanted) == 0 {
		r.log.Warn("auth.tokens is empty, so this node refuses everybody; after a restart it would need no token")
	}
	r.tokenSaves, r.disabled = settler{}, nil
	r.useTokens(files)
}

func (r *reloader) restraints() string {
	return fmt.Sprintf("the config was saved in place and may be cut off, so what it adds to entry %s of auth.tokens waits; "+
		"if the file is whole, send SIGHUP", strings.ReplaceAll(strings.Trim(fmt.Sprint(r.restrained), "[]"), " ", ", "))
}

func (r *reloader) useTokens(files snapshot) {
	entries, faults := entriesOf(r.allowed, files)
	disabled := errors.Join(faults...)
	if disabled != nil && disabled.Error() != fmt.Sprint(r.disabled) {
		r.log.Error("an entry is disabled until its file holds a token", "error", disabled)
	}
	r.disabled = disabled
	if r.tokens.Replace(entries) {
		r.log.Info("changed tokens are in force", "tokens", len(entries))
	}
}

// pollTokenFiles follows the files of the tokens in force, whatever becomes of the config.
func (r *reloader) pollTokenFiles() {
	r.mu.Lock()
	paths := tokenFiles(r.running.Auth)
	r.mu.Unlock()
	files := readFiles(paths...) // A hung disk must not hold the lock, which the status takes.

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tokenSaves.settled(files, time.Now()) && len(files) > 0 && slices.Equal(paths, tokenFiles(r.running.Auth)) {
		r.useTokens(files)
	}
}

// report returns the keys that wait for a restart, and each way in which the node
// differs from its files. Any token may read that, so the reasons stay in the log.
func (r *reloader) report() (waiting, problems []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.badConfig {
		problems = append(problems, "its config is invalid, so it keeps its earlier tokens and settings; its log gives the reason")
	}
	if r.badSecrets {
		problems = append(problems, "its cluster.secrets_file is invalid, so it could not start again; its log gives the reason")
	}
	if r.disabled != nil {
		problems = append(problems, "an entry of auth.tokens is disabled, since its token_file is missing or invalid; its log gives the reason")
	}
	if r.restrained != nil {
		problems = append(problems, r.restraints())
	}
	if r.waiting != nil {
		problems = append(problems, fmt.Sprintf("a change of %s waits for a restart; restart it, or undo the change", strings.Join(r.waiting, ", ")))
	}
	return r.waiting, problems
}

// auditLevel takes an empty log.requests, as of a Config that is built by hand, for the default.
func (c *Config) auditLevel() audit.Level {
	return audit.Level(slices.Index(audit.Levels, cmp.Or(c.Log.Requests, defaultLogRequests)))
}
