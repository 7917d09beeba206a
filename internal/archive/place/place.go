// Package place keeps named objects in S3 or in a directory.
package place

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
)

// A Place holds objects, whose names have slashes between their folders. It is safe for concurrent use.
type Place interface {
	// Path returns what users call an object or a folder.
	Path(name string) string
	// MakeFolder must come before the first Put into a folder. So a Put into one that has gone away
	// fails, and its caller learns that the earlier objects are gone too.
	MakeFolder(folder string) error
	// Put stores an object durably. It appears whole, or not at all.
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// List yields what lies directly in a folder, in the order of names, from those above a name on.
	List(ctx context.Context, folder, above string) iter.Seq2[Entry, error]
	// Delete passes over objects that are not there.
	Delete(ctx context.Context, names []string) error
}

// An Entry is an object or a folder. Its name is within the folder that was listed.
type Entry struct {
	Name  string
	Bytes int64
}

// Open returns the place at s3://bucket/path, or at a directory's path. It sends nothing yet.
func Open(address string) (Place, error) {
	scheme, rest, isURL := strings.Cut(address, "://")
	switch {
	case isURL && strings.EqualFold(scheme, "s3"):
		return openBucket(rest)
	case isURL || address == "" || strings.HasPrefix(address, "~/") || strings.HasPrefix(strings.ToLower(address), "s3:"):
		return nil, fmt.Errorf("%q is not a place for backups; write s3://bucket/path, or the whole path of a directory", address)
	}
	return directory(address), nil
}
