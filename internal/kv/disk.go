package kv

import (
	"context"
	"iter"
)

// A Disk is the durable, ordered map beneath a store: bbolt in a node, and
// memory in the simulator.
type Disk interface {
	// Name is what errors call the disk.
	Name() string
	// Commit makes all the writes durable, or none. No key comes twice, and
	// a nil value deletes. After an error either may be the case. If it would be
	// unsafe to try again, the disk refuses every later commit.
	Commit(writes iter.Seq2[Key, []byte]) error
	// Image returns the map as the last commit left it.
	Image() (Image, error)
	// Verify checks the structure beneath the entries, while the disk is in use.
	Verify(context.Context) error
	// FreeBytes returns the room that it has taken and does not use.
	FreeBytes() int64
	Close() error
}

// An Image is a Disk's content at one moment. It is safe for concurrent use.
// The keys and values that it returns are valid until it is closed.
type Image interface {
	// Get returns nil for an absent key.
	Get(Key) []byte
	// Seek returns the keys of from's space, starting at from.
	Seek(from Key) Cursor
	// Before returns the last entry of a key's space that lies below it, or an empty key.
	Before(Key) (Key, []byte)
	// Bytes returns the room that the disk had taken, free or not.
	Bytes() int64
	Close()
}

// A Cursor returns the next entry at each call, and an empty key at the end.
type Cursor func() (Key, []byte)
