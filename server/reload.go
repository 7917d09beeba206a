package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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
func (s *Server) Reload(config Config) { s.reloader.apply(config, readFiles(config.namedFiles()...)) }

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
	s.every(filePoll, func() {
		files := readFiles(path)
		if last == nil || files[path] != last.file {
			last = parseDraft(path, files[path], flags)
		}
		maps.Copy(files, readFiles(last.config.namedFiles()...))
		if saves.settled(files, time.Now()) {
			s.reloader.applyDraft(last, files)
		}
	})
}

// ReloadFile reads the file at path at once, and treats it as WatchConfig treats
// one that was saved.
func (s *Server) ReloadFile(path string, flags *pflag.FlagSet) {
	d := parseDraft(path, readFiles(path)[path], flags)
	s.reloader.applyDraft(d, readFiles(d.config.namedFiles()...))
}

// A draft is one version of the config file, and what it says.
type draft struct {
	file   savedFile
	config Config
	// names reports whether a key is given, and not left to its default.
	names func(key string) bool
	err   error
}

func parseDraft(path string, file savedFile, flags *pflag.FlagSet) *draft {
	if file.failure != "" {
		return &draft{file: file, err: fmt.Errorf("cannot read the config %s: %s", path, file.failure)}
	}
	config, sources, err := parseConfig(path, []byte(file.content), flags)
	return &draft{file, config, sources.IsSet, err}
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
	// badConfig and badTokenFile are set while the latest save of their kind is ignored.
	badConfig, badTokenFile bool
	tokenSaves              settler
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
	r.conclude(r.adopt(config, files))
}

func (r *reloader) apply(config Config, files snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conclude(r.adopt(config, files))
}

func (r *reloader) conclude(err error) {
	r.badConfig = err != nil
	if err != nil {
		r.log.Error("the changed config is ignored, and the node runs on as it was", "error", err)
	}
}

// adopt changes nothing if it fails.
func (r *reloader) adopt(config Config, files snapshot) error {
	if err := config.settle(); err != nil {
		return err
	}
	entries, badTokens := entriesOf(config.Auth, files)
	_, badSecrets := config.secrets(files)
	if err := errors.Join(badTokens, badSecrets); err != nil {
		return err
	}
	if len(entries) > 0 { // To open the API takes a restart.
		r.running.Auth = config.Auth
		r.useTokens(entries)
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

func (r *reloader) useTokens(entries []auth.Entry) {
	r.badTokenFile = false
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
	if !r.tokenSaves.settled(files, time.Now()) || len(files) == 0 || !slices.Equal(paths, tokenFiles(r.running.Auth)) {
		return
	}
	entries, err := entriesOf(r.running.Auth, files)
	if err != nil {
		r.badTokenFile = true
		r.log.Error("a changed token file is ignored, and all tokens stay as they were", "error", err)
		return
	}
	r.useTokens(entries)
}

// report returns the keys that wait for a restart, and each way in which the node
// differs from its files. Any token may read that, so the reasons stay in the log.
func (r *reloader) report() (waiting, problems []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.badConfig || r.badTokenFile {
		problems = append(problems, "its config or a file named there is invalid, so it keeps its earlier tokens and settings; its log gives the reason")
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
