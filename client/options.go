package client

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Consistency says how a node makes sure that what it reads is current.
type Consistency string

// The consistencies.
const (
	// Quorum reads are linearizable whatever the clocks do. They are the default.
	Quorum Consistency = "quorum"
	// Lease reads save a round trip between nodes. They are linearizable if clocks run
	// at nearly the same rate and never stop, as that of a paused virtual machine may.
	Lease Consistency = "lease"
	// Stale reads return what the node has, even if it is cut off.
	Stale Consistency = "stale"
)

// An option is one or more query parameters, escaped.
type option struct {
	query string
	// cut is set by NoteCut, which has no parameter.
	cut *Cut
}

// A ReadOption changes a Get, a List or a History.
type ReadOption option

// WithConsistency sets a read's consistency.
func WithConsistency(c Consistency) ReadOption {
	return ReadOption{query: "consistency=" + url.QueryEscape(string(c))}
}

// KeysOnly makes a List leave the values out. Item.Size is still set.
func KeysOnly() ReadOption { return ReadOption{query: "values=false"} }

// AtRevision makes a Get or a List read the keys as they were at revision r. The error
// is ErrHistoryGone if that is too old, or not yet reached.
func AtRevision(r Revision) ReadOption { return ReadOption{query: "revision=" + r.text()} }

// AtTime is AtRevision for the last update made by a time. See Client.RevisionAt.
func AtTime(t time.Time) ReadOption { return ReadOption{query: "revision=" + timeText(t)} }

// Separator makes a List fold the keys that have s after the prefix into folders.
func Separator(s string) ReadOption { return ReadOption{query: "separator=" + url.QueryEscape(s)} }

// replacing returns a copy of options in which o takes the place of any of its kind.
func replacing(options []ReadOption, o ReadOption) []ReadOption {
	name, _, _ := strings.Cut(o.query, "=")
	return append(slices.DeleteFunc(slices.Clone(options), func(old ReadOption) bool { return strings.HasPrefix(old.query, name+"=") }), o)
}

// A WriteOption changes a write. One that does not suit the write, or is given
// twice, is refused with ErrBadRequest.
type WriteOption option

// IfRevision lets a Put, Delete or Add happen only if the key is at revision r.
// Otherwise it fails with ErrConditionFailed.
func IfRevision(r Revision) WriteOption { return WriteOption{query: "if_revision=" + r.text()} }

// IfAbsent is IfRevision(0).
func IfAbsent() WriteOption { return IfRevision(0) }

// TTL has the key of a Put deleted after d, from 100 ms to 30 days.
func TTL(d time.Duration) WriteOption { return WriteOption{query: "ttl=" + durationText(d)} }

// KeepTTL has a Put leave the key's TTL running, or the key tied to its lock or its
// lease. If the key is absent, the error is ErrNotFound.
func KeepTTL() WriteOption { return WriteOption{query: "ttl=keep"} }

// Fence lets a write happen only while token holds the named lock. Otherwise it
// fails with ErrLockLost. The write methods of a Lock add it by themselves.
func Fence(lock string, token Revision) WriteOption {
	return WriteOption{query: "lock=" + url.QueryEscape(lock) + "&token=" + token.text()}
}

// UntilUnlocked has the key of a fenced Put deleted in the update that ends the
// token's hold on its lock.
func UntilUnlocked() WriteOption { return WriteOption{query: "ttl=lock"} }

func (o WriteOption) isTTL() bool { return strings.HasPrefix(o.query, "ttl=") }

// withOptions appends options to an escaped path, which may have a query already.
func withOptions[O ReadOption | WriteOption](target string, options []O) string {
	for _, o := range options {
		switch query := option(o).query; {
		case query == "":
		case strings.Contains(target, "?"):
			target += "&" + query
		default:
			target += "?" + query
		}
	}
	return target
}

func (r Revision) text() string { return strconv.FormatUint(uint64(r), 10) }

func timeText(t time.Time) string { return url.QueryEscape(t.UTC().Format(time.RFC3339Nano)) }

func durationText(d time.Duration) string { return url.QueryEscape(d.String()) }

// escapePath escapes a key or a lock name. Slashes, which most keys have, need no
// escape, and so most keys need no copy.
func escapePath(name string) string {
	for i := range len(name) {
		c := name[i]
		if (c|0x20 < 'a' || c|0x20 > 'z') && (c < '-' || c > ':') && c != '_' {
			return url.PathEscape(name)
		}
	}
	return name
}
