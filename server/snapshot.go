package server

import (
	"errors"
	"io/fs"
	"maps"
	"time"
)

const (
	// filePoll is how often the config and the files that it names are read. Reading
	// them, unlike asking for file events, sees every way of saving: in place, by
	// rename, by a swap of symbolic links, and over a network file system.
	filePoll = 100 * time.Millisecond
	// settleTime is how long content must stand before it counts as saved. It covers an editor's save.
	settleTime = 500 * time.Millisecond
)

// A savedFile is a file's text, or why it could not be read. The reason leaves out
// the path, which may be a secret in the wrong place.
type savedFile struct {
	content string
	failure error
}

// A snapshot is what some files held, by their paths.
type snapshot map[string]savedFile

// readFiles skips the paths that are empty.
func readFiles(paths ...string) snapshot {
	files := make(snapshot)
	for _, path := range paths {
		if path == "" {
			continue
		}
		content, err := readText(path)
		if ofPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = ofPath.Err
		}
		if err != nil {
			files[path] = savedFile{failure: err}
		} else {
			files[path] = savedFile{content: string(content)}
		}
	}
	return files
}

// namedFiles returns the paths in c whose content a reload looks at.
func (c *Config) namedFiles() []string {
	return append(tokenFiles(c.Auth), c.Cluster.SecretsFile, c.HTTP.TLS.ClientCAFile)
}

// A settler tells when files have stopped changing.
type settler struct {
	last     snapshot
	since    time.Time
	reported bool
}

// settled reports true once for each content that has stood for settleTime.
func (s *settler) settled(files snapshot, now time.Time) bool {
	if !maps.Equal(files, s.last) {
		*s = settler{last: files, since: now}
	}
	if s.reported || now.Sub(s.since) < settleTime {
		return false
	}
	s.reported = true
	return true
}
