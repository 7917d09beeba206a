package compat

import (
	"archive/tar"
	"compress/bzip2"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
	"github.com/latchkey-kv/latchkey/store"
)

const fixtureSuffix = ".tar.bz2"

func TestFixtures(t *testing.T) {
	archives, _ := filepath.Glob("testdata/*" + fixtureSuffix)
	if len(archives) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			dir, f := open(t, archive)
			t.Run("data directory", func(t *testing.T) { checkDirectory(t, dir, f) })
			t.Run("backup", func(t *testing.T) { checkBackup(t, dir, f) })
		})
	}
}

func open(t *testing.T, archive string) (dir string, f facts) {
	dir = unpack(t, archive)
	must(t, json.Unmarshal(read(t, filepath.Join(dir, "facts.json")), &f))
	return dir, f
}

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func checkDirectory(t *testing.T, dir string, f facts) {
	checkNeeds(t, dir, f)
	url, c := start(t, filepath.Join(dir, "data"))
	status, err := c.Status(t.Context())
	must(t, err)
	expect(t, "the cluster id", status.ClusterID, f.ClusterID)
	digest, err := c.Digest(t.Context(), f.Last.Revision)
	must(t, err)
	expect(t, "the digest", digest, f.Last)

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var history []string
	for event, err := range c.WatchPrefix(ctx, "", client.After(f.First)) {
		must(t, err)
		for _, change := range event.Changes {
			if !strings.HasPrefix(change.Key, bulkPrefix) {
				history = append(history, map[bool]string{true: "-"}[change.Deleted]+change.Key)
			}
		}
		if event.Revision >= f.Last.Revision {
			break
		}
	}
	large := map[bool]string{true: "large "}[f.Large != 0]
	expect(t, "the history", strings.Join(history, " "), "text binary empty gone timed bound count "+large+"-gone late count")
	checkPast(t, c, f)
	checkContent(t, url, c, f)
}

func checkPast(t *testing.T, c *client.Client, f facts) {
	// The log's tail has deleted this key, and so even format 1 has a past for it.
	for update, err := range c.History(t.Context(), "gone") {
		must(t, err)
		expect(t, "what was deleted", string(update.Changes[0].Previous.Value), "soon")
		expect(t, "having a time", !update.Time.IsZero(), f.Filled != 0)
		break
	}
	first, err := c.Get(t.Context(), "text", client.AtRevision(f.First))
	if f.Filled == 0 {
		expect(t, "the past before the upgrade being gone", errors.Is(err, client.ErrHistoryGone), true)
		return
	}
	must(t, err)
	expect(t, "the first value", string(first.Value), "old")
	if f.Large != 0 {
		large, err := c.Get(t.Context(), largeKey, client.AtRevision(f.Large))
		must(t, err)
		expect(t, "a past value in a block", string(large.Value), largeValue)
	}
	swept := 0
	for _, err := range c.List(t.Context(), sweptPrefix, client.AtRevision(f.Filled)) {
		must(t, err)
		swept++
	}
	expect(t, "the number of swept keys", swept, sweptKeys)
}

func checkBackup(t *testing.T, dir string, f facts) {
	restored := t.TempDir()
	args := []string{"restore", filepath.Join(dir, "backup"), "--data-dir", restored}
	if cli.Run(t.Context(), args, strings.NewReader(""), t.Output(), t.Output()) != 0 {
		t.Fatal("the restore failed")
	}
	url, c := start(t, restored)
	checkContent(t, url, c, f)
}

func checkContent(t *testing.T, url string, c *client.Client, f facts) {
	// If a receipt were lost, its repeat would add again.
	for key, receipt := range f.Receipts {
		var got, want struct {
			Value    string
			Revision client.Revision
		}
		must(t, json.Unmarshal([]byte(send(t, "POST", url+"/v1/kv/count?add=1", "", key)), &got))
		must(t, json.Unmarshal([]byte(receipt), &want))
		expect(t, "the repeat of "+key, got, want)
	}

	values, bulk := map[string]string{}, 0
	for item, err := range c.List(t.Context(), "") {
		must(t, err)
		if strings.HasPrefix(item.Key, bulkPrefix) {
			bulk += len(item.Value)
			continue
		}
		values[item.Key] = string(item.Value)
		switch item.Key {
		case "timed":
			expect(t, "the TTL", item.TTL, 24*time.Hour)
			expect(t, "the hours left", item.TTLLeft.Round(time.Hour), 24*time.Hour)
		case "text":
			want := [2]uint64{uint64(f.First), 2}
			if f.Filled == 0 {
				want = [2]uint64{uint64(item.Revision), 1}
			}
			expect(t, "the creation and the version", [2]uint64{uint64(item.Created), item.Version}, want)
		case "bound":
			expect(t, "the key's lock", item.Lock, "leader")
		}
	}
	if f.Large != 0 {
		expect(t, "a value in a block", values["large"], largeValue)
		delete(values, "large")
	}
	expect(t, "the bulk", bulk, bulkKeys)
	expect(t, "the content", fmt.Sprint(values), fmt.Sprint(map[string]string{
		"text": "gr\u00fc\u00dfe", "binary": binaryValue, "empty": "", "timed": "ticking", "bound": "held", "count": "2", "late": "logged",
	}))

	lock, err := c.InspectLock(t.Context(), "leader")
	must(t, err)
	lock.Holder.TTLLeft = lock.Holder.TTLLeft.Round(time.Hour)
	expect(t, "the holder", lock.Holder, client.Holder{Owner: "fixture", Token: f.Token, TTL: 24 * time.Hour, TTLLeft: 24 * time.Hour})
	release := func(lock string, token client.Revision, key string) {
		send(t, "GET", url+"/v1/kv/"+key, "", "")
		send(t, "DELETE", fmt.Sprintf("%s/v1/locks/%s?token=%d", url, lock, token), "", "")
		if _, err := c.Get(t.Context(), key); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("reading %s after its lock was released: %v", key, err)
		}
	}
	release("leader", f.Token, "bound")
	if f.Permit != 0 {
		release("pool", f.Permit, permitKey)
	}
	revision, err := c.Put(t.Context(), "new", nil)
	must(t, err)
	expect(t, "revisions growing", revision > f.Last.Revision, true)
}

func start(t *testing.T, dataDir string) (url string, c *client.Client) {
	url = testcluster.Start(t, 1, func(config *server.Config) { config.Node.DataDir = dataDir }).URL(0)
	return url, connect(t, url)
}

// checkNeeds shows that a fixture cannot be opened without its log and its history.
func checkNeeds(t *testing.T, dir string, f facts) {
	s := openStore(t, storePath(dir))
	defer s.Close()
	expect(t, "needing the log", client.Revision(s.Revision()) < f.Last.Revision, true)
	expect(t, "needing the history", !s.Usage().Settled, true)
}

func storePath(dir string) string { return filepath.Join(dir, "data", "data.db") }

func openStore(t *testing.T, path string) *store.Store {
	disk, err := store.OpenBolt(path, path, 1<<20)
	must(t, err)
	s, err := store.Open(disk)
	must(t, err)
	return s
}

func unpack(t *testing.T, archive string) (dir string) {
	file, err := os.Open(archive)
	must(t, err)
	defer file.Close()
	dir = t.TempDir()
	for entries := tar.NewReader(bzip2.NewReader(file)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		must(t, err)
		if header.Typeflag == tar.TypeDir {
			must(t, os.Mkdir(filepath.Join(dir, header.Name), 0o700))
			continue
		}
		content, err := io.ReadAll(entries)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, header.Name), content, 0o600))
	}
}
