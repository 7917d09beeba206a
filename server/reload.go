package server

import (
	"bytes"
	"reflect"
	"time"

	"github.com/spf13/pflag"
)

// configPoll is how often the config file is read. Reading it, unlike asking for
// file events, sees every way of saving: in place, by rename, by a swap of
// symbolic links, and over a network file system.
const configPoll = 200 * time.Millisecond

// Reload takes lock.strategy and lock.max_delay from config as this node's new
// vote. It logs the other settings that differ, which need a restart. A bad
// config is logged and changes nothing.
func (s *Server) Reload(config Config) {
	if err := config.settle(); err != nil {
		s.refuseConfig(err)
		return
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if config.Lock != s.config.Lock {
		s.config.Lock = config.Lock
		s.node.SetSettings(s.config.vote())
		s.log.Info("this node's vote has changed; the cluster runs what most members name",
			"lock.strategy", config.Lock.Strategy, "lock.max_delay", config.Lock.MaxDelay)
	}
	var stale []string
	running := s.config.settings()
	for i, wanted := range config.settings() {
		if !reflect.DeepEqual(wanted.value(), running[i].value()) {
			stale = append(stale, wanted.key)
		}
	}
	if stale != nil {
		s.log.Warn("some changed settings take effect only at the next start", "settings", stale)
	}
}

func (s *Server) refuseConfig(err error) {
	s.log.Error("the changed config is ignored, and the node runs on as it was", "error", err)
}

// WatchConfig calls Reload whenever the file at path is saved, until the server
// closes. It returns at once. Its arguments are those of LoadConfig.
//
// A file counts as saved once it has stopped changing. One that no longer names
// a lock setting may be only half written, so that setting stays as it is.
func (s *Server) WatchConfig(path string, flags *pflag.FlagSet) {
	if path == "" {
		return
	}
	// The first version is loaded too: it may be later than the one that Start had.
	var last []byte
	var lastFailed, handled bool
	s.every(configPoll, func() {
		content, err := readConfig(path)
		if failed := err != nil; failed != lastFailed || !bytes.Equal(content, last) {
			last, lastFailed, handled = content, failed, false
			return
		}
		if handled {
			return
		}
		handled = true
		if err == nil {
			err = s.reloadContent(path, content, flags)
		}
		if err != nil {
			s.refuseConfig(err)
		}
	})
}

// ReloadFile reads the file at path at once, and treats it as WatchConfig treats
// one that was saved.
func (s *Server) ReloadFile(path string, flags *pflag.FlagSet) {
	content, err := readConfig(path)
	if err == nil {
		err = s.reloadContent(path, content, flags)
	}
	if err != nil {
		s.refuseConfig(err)
	}
}

func (s *Server) reloadContent(path string, content []byte, flags *pflag.FlagSet) error {
	config, sources, err := parseConfig(path, content, flags)
	if err != nil {
		return err
	}
	s.reloading.Lock()
	running := s.config.Lock
	s.reloading.Unlock()
	defaults := config.Lock
	if !sources.IsSet("lock.strategy") {
		config.Lock.Strategy = running.Strategy
	}
	if !sources.IsSet("lock.max_delay") {
		config.Lock.MaxDelay = running.MaxDelay
	}
	if config.Lock != defaults {
		s.log.Warn("a lock setting is gone from the config, and keeps its value until the next start; name the value that you want",
			"lock.strategy", config.Lock.Strategy, "lock.max_delay", config.Lock.MaxDelay)
	}
	s.Reload(config)
	return nil
}
