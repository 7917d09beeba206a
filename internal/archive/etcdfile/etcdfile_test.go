package etcdfile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

func init() { windowBytes = 5 * entryBytes }

// etcdsFile returns one that has some versions, in order. A version without a Version is a deletion.
func etcdsFile(t *testing.T, versions ...*mvccpb.KeyValue) []byte {
	db := testkit.Value(bolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, &bolt.Options{NoSync: true}))
	defer db.Close()
	testkit.Must(t, db.Update(func(tx *bolt.Tx) error {
		bucket := testkit.Value(tx.CreateBucket([]byte(keyBucket)))
		for i, v := range versions {
			key := revisionKey(uint64(v.ModRevision), uint64(i))
			if v.Version == 0 {
				key, v = append(key, deletionMark), &mvccpb.KeyValue{Key: v.Key}
			}
			testkit.Must(t, bucket.Put(key, testkit.Value(proto.Marshal(v))))
		}
		return nil
	}))
	return summed(testkit.Value(os.ReadFile(db.Path())))
}

func summed(database []byte) []byte {
	sum := sha256.Sum256(database)
	return append(bytes.Clone(database), sum[:]...)
}

func restored(t *testing.T, content []byte) (*store.Store, Contents, error) {
	file, disk := testkit.Value(os.CreateTemp(t.TempDir(), "")), new(memdisk.Disk)
	defer file.Close()
	testkit.Value(file.Write(content))
	testkit.Must(t, store.Create(disk))
	to := testkit.Value(store.NewRebuild(disk))
	defer to.Close()
	found, err := Read(t.Context(), "the file", file, to, io.Discard)
	if err != nil {
		return nil, found, err
	}
	testkit.Value(to.Finish(func(kv.Revision, kv.Rules) (kv.Revision, error) { return found.Revision + 1, nil }))
	s := memdisk.Open(t, disk)
	return s, found, s.Verify(t.Context())
}

func saved(t *testing.T, s *store.Store) []byte {
	file, cut := testkit.Value(os.CreateTemp(t.TempDir(), "")), testkit.Value(s.Cut())
	defer cut.Close()
	testkit.Must(t, errors.Join(Write(t.Context(), cut, file), file.Close()))
	return testkit.Value(os.ReadFile(file.Name()))
}

func TestTheLatestVersionsComeAlongAndGoBack(t *testing.T) {
	dice, want := naive.Dice{Rand: rand.New(rand.NewPCG(1, 0))}, naive.Records{}
	var versions []*mvccpb.KeyValue
	revision := kv.Revision(2)
	for range 400 {
		k := kv.Data.Key(dice.Name())
		r := want[k]
		if revision += kv.Revision(dice.IntN(2)); r.Revision == revision {
			continue
		} else if !r.Exists() {
			r.Created = revision
		}
		r.Revision, r.Version, r.Value = revision, r.Version+1, bytes.Repeat([]byte{'v'}, dice.IntN(1000))
		if want[k] = r; dice.OneIn(3) {
			delete(want, k)
		}
		versions = append(versions, &mvccpb.KeyValue{
			Key: []byte(k.Name()), Value: r.Value, ModRevision: int64(revision), CreateRevision: int64(r.Created), Version: int64(want[k].Version),
		})
	}
	file := etcdsFile(t, versions...)
	for trip := range kv.Revision(2) {
		s, found, err := restored(t, file)
		if !Is(file) || err != nil || found != (Contents{Revision: revision + trip, Keys: len(want)}) {
			t.Fatalf("trip %d found %+v, %v; want %d keys at %d", trip, found, err, len(want), revision+trip)
		}
		testkit.Value(s.Read(func(got kv.Content) { testkit.Must(t, want.Check(got, kv.Data.All())) }))
		file = saved(t, s)
	}
}

func TestNoKeyThatEndsBecomesPermanent(t *testing.T) {
	s := memdisk.Open(t, new(memdisk.Disk))
	put := func(k kv.Key, r kv.Record) {
		u := &kv.Update{Revision: s.Revision() + 1}
		if r.Revision, r.Created, r.Version = u.Revision, u.Revision, 1; r.TTL > 0 {
			r.TimedAt = u.Revision
		}
		u.Accesses = []kv.Access{{Key: k, Effect: kv.Put, Record: r}}
		u.Seal()
		testkit.Value(s.Apply(u))
	}
	put(kv.LeaseID(7).Key(), kv.Record{TTL: time.Minute})
	put(kv.Locks.Key("sole"), kv.Record{TTL: 30 * time.Second})
	put(command.WaiterKey("shared", command.Ticket{1}), kv.Record{TTL: 40 * time.Second})
	want := map[string]time.Duration{}
	for seconds, r := range map[int]kv.Record{
		0: {}, 1: {TTL: time.Second}, 10: {TTL: 19500 * time.Millisecond}, 60: {Lease: 7},
		20: {Lock: "sole"}, 5: {Lock: "sole", TTL: 15 * time.Second}, 30: {Lock: "shared", Token: 3},
	} {
		left := time.Duration(seconds) * time.Second
		put(kv.Data.Key(left.String()), r)
		want[left.String()] = left
	}
	s.Advance(10 * time.Second)
	s, _, err := restored(t, saved(t, s))
	testkit.Must(t, err)
	testkit.Value(s.Read(func(got kv.Content) {
		for name, left := range want {
			r := got.Record(kv.Data.Key(name))
			if lease := got.Record(r.Lease.Key()); !r.Exists() || lease.TTL != left {
				t.Errorf("a key that has %v left is %+v, on a lease of %v", left, r, lease.TTL)
			}
		}
	}))
}

func TestABadFileIsRefused(t *testing.T) {
	version := func(key string, valueBytes int, lease int64) *mvccpb.KeyValue {
		return &mvccpb.KeyValue{Key: []byte(key), Value: make([]byte, valueBytes), Lease: lease, ModRevision: 2, CreateRevision: 2, Version: 1}
	}
	good := etcdsFile(t, version("fine", 5000, 0))
	database := good[:len(good)-sha256.Size]
	for want, file := range map[string][]byte{
		"cut short":                    good[:len(good)/2],
		"copied from a data directory": database,
		"fails its checksum":           bytes.Replace(good, []byte("fine"), []byte("fire"), 1),
		"no bucket of keys":            summed(bytes.Replace(database, []byte(keyBucket), []byte("kex"), 1)),
		"restore etcd's snapshot":      summed(database[:2*os.Getpagesize()]),
		`"large" has a value`:          etcdsFile(t, version("large", command.MaxValueBytes+1, 0), version("fine", 1, 0)),
		`the key "longlong`:            etcdsFile(t, version(strings.Repeat("long", command.MaxKeyBytes), 1, 0)),
		`"orphan" is on the lease ff`:  etcdsFile(t, version("orphan", 1, 255)),
	} {
		if _, _, err := restored(t, file); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}
