package server

import (
	"cmp"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/internal/node"
)

type (
	// Config is one node's settings. It mirrors the config file, in which the field
	// Node.DataDir is the key node.data_dir. Begin with DefaultConfig or LoadConfig.
	Config = config.Config
	// A Credential is an entry of auth.tokens.
	Credential = config.Credential
	// A Grant gives access to the keys and locks whose names begin with Prefix.
	Grant = config.Grant
)

// DefaultConfig returns the settings of a one-node cluster on loopback.
func DefaultConfig() Config { return config.Default() }

// LoadConfig returns the checked settings of the file at path, of the variables LATCHKEY_*, and
// of the flags that are named as keys. path may be empty, and flags nil.
func LoadConfig(path string, flags *pflag.FlagSet) (Config, error) { return config.Load(path, flags) }

// CheckConfig returns what Start would refuse in c and in the files that it names, and logs what the
// node would warn of. It binds no port and leaves the data directory alone, so the node may be running.
func CheckConfig(c Config, logger *slog.Logger) error {
	live, err := config.Open(&c)
	if err != nil {
		return err
	}
	certificate, err := loadCertificate(&c, live)
	if err = cmp.Or(err, node.CheckJoin(c.Cluster.Join, c.IsFollower())); err != nil {
		return err
	}
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	live.Attach(logger, nil)
	if certificate != nil {
		certificate.attach(logger)
	}
	return nil
}

// WatchConfig takes up each save of the file at path, until the server closes. It returns
// at once. Its arguments are those of LoadConfig.
func (s *Server) WatchConfig(path string, flags *pflag.FlagSet) {
	if path != "" {
		s.every(config.Poll, s.live.Watcher(path, flags))
	}
}

// ReloadFile reads the file at path at once, as SIGHUP makes latchkey serve do.
func (s *Server) ReloadFile(path string, flags *pflag.FlagSet) { s.live.Reload(path, flags) }
