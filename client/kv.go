package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
	"unicode/utf8"
)

// An Item is a key and its value.
type Item struct {
	Key   string
	Value []byte
	// Size is the value's length, also where the value was left out.
	Size int
	// Revision is that of the key's last write.
	Revision Revision
	// AsOf is the store's revision when the item was read. A watch that starts
	// after it misses nothing.
	AsOf Revision
	// TTL is the key's as it was set, and TTLLeft what remains of it. Lock names the lock
	// to which the key is tied, and Lease the lease of etcd's API, in hexadecimal. List sets
	// these four; Get does not.
	TTL, TTLLeft time.Duration
	Lock, Lease  string
	// Created is the revision that made the key, and Version counts its puts since.
	// List sets these too.
	Created Revision
	Version uint64
	// Folder marks an item that stands for all the keys which begin with its Key. Only
	// a List with a Separator yields them.
	Folder bool
}

// Tied reports whether the key ends with a lock or a lease.
func (i Item) Tied() bool { return i.Lock != "" || i.Lease != "" }

// A Deletion is the result of a delete.
type Deletion struct {
	// Count is the number of keys that were removed.
	Count    int      `json:"deleted"`
	Revision Revision `json:"revision"`
}

// Get reads a key. If it is absent the error is ErrNotFound, and the item still
// has its Key and AsOf.
func (c *Client) Get(ctx context.Context, key string, options ...ReadOption) (Item, error) {
	req := read(withOptions(keyPath(key), options), batchable)
	// A value's size shows only in the answer, so the last one has to stand for it.
	wasLarge := c.largeReads.Load()
	if wasLarge {
		req.manner = alone
	}
	res, err := c.do(ctx, req)
	if err == nil {
		err = res.checkKeyRevision()
	}
	if err != nil {
		return Item{Key: key, AsOf: res.revision}, err
	}
	if large := len(res.body) > maxBatchedBytes; large != wasLarge {
		c.largeReads.Store(large)
	}
	return Item{Key: key, Value: res.body, Size: len(res.body), Revision: res.keyRevision, AsOf: res.revision}, nil
}

// Put sets a key, and returns its new revision.
func (c *Client) Put(ctx context.Context, key string, value []byte, options ...WriteOption) (Revision, error) {
	if len(value) > maxValueBytes {
		// A node would hang up in mid-body, which looks like an unknown outcome.
		return 0, tooLarge("the value", len(value), maxValueBytes)
	}
	res, err := c.do(ctx, c.write(http.MethodPut, withOptions(keyPath(key), options), value))
	if err != nil {
		return 0, err
	}
	return res.keyRevision, res.checkKeyRevision()
}

// Delete removes a key. It is no error if the key is absent.
func (c *Client) Delete(ctx context.Context, key string, options ...WriteOption) (Deletion, error) {
	return doJSON[Deletion](ctx, c, c.write(http.MethodDelete, withOptions(keyPath(key), options), nil))
}

// DeletePrefix removes, in one update, all keys that begin with prefix. An empty
// prefix is refused.
func (c *Client) DeletePrefix(ctx context.Context, prefix string, options ...WriteOption) (Deletion, error) {
	target := withOptions("/v1/kv?prefix="+url.QueryEscape(prefix), options)
	return doJSON[Deletion](ctx, c, c.write(http.MethodDelete, target, nil))
}

// Add adds n to a key that holds a decimal int64, or is absent, and returns the sum.
func (c *Client) Add(ctx context.Context, key string, n int64, options ...WriteOption) (int64, error) {
	target := withOptions(keyPath(key)+"?add="+strconv.FormatInt(n, 10), options)
	sum, err := doJSON[struct {
		Value int64 `json:"value,string"`
	}](ctx, c, c.write(http.MethodPost, target, nil))
	return sum.Value, err
}

const (
	maxValueBytes = 3 << 19
	maxTxnBytes   = 4 << 20
)

func tooLarge(what string, size, limit int) error {
	detail := fmt.Sprintf("%s has %d bytes, and the limit is %g MiB; split it up", what, size, float64(limit)/(1<<20))
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Detail: detail}
}

func keyPath(key string) string { return "/v1/kv/" + escapePath(key) }

// checkKeyRevision keeps another web server's 200 from passing for a value or an
// acknowledgement.
func (r *response) checkKeyRevision() error {
	if r.keyRevision == 0 {
		return fmt.Errorf("latchkey: the answer of %s has no revision; check that the endpoint is Latchkey's", r.from.name())
	}
	return nil
}

// valueJSON is a value as JSON carries it: as text if it is UTF-8.
type valueJSON struct {
	Text   *string `json:"value,omitempty"`
	Binary []byte  `json:"value_base64,omitempty"`
}

func encodeValue(value []byte) valueJSON {
	if utf8.Valid(value) {
		return valueJSON{Text: new(string(value))}
	}
	return valueJSON{Binary: value}
}

func (v valueJSON) bytes() []byte {
	if v.Text != nil {
		return []byte(*v.Text)
	}
	return v.Binary
}

// keyJSON is the same for a key.
type keyJSON struct {
	TextKey   string `json:"key,omitempty"`
	BinaryKey []byte `json:"key_base64,omitempty"`
}

func encodeKey(key string) keyJSON {
	if utf8.ValidString(key) {
		return keyJSON{TextKey: key}
	}
	return keyJSON{BinaryKey: []byte(key)}
}

func (k keyJSON) key() string { return k.TextKey + string(k.BinaryKey) }

type itemJSON struct {
	valueJSON
	keyJSON
	Size     int      `json:"size"`
	Revision Revision `json:"revision"`
	TTL      Seconds  `json:"ttl"`
	TTLLeft  Seconds  `json:"ttl_left"`
	Lock     string   `json:"lock"`
	Lease    string   `json:"lease"`
	Created  Revision `json:"created"`
	Version  uint64   `json:"version"`
}

func (j itemJSON) item(asOf Revision) Item {
	value := j.bytes()
	return Item{
		Key: j.key(), Value: value, Size: max(j.Size, len(value)), Revision: j.Revision, AsOf: asOf,
		TTL: j.TTL.Duration(), TTLLeft: j.TTLLeft.Duration(), Lock: j.Lock, Lease: j.Lease, Created: j.Created, Version: j.Version,
	}
}
