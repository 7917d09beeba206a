package compat

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

var fixtureName = flag.String("fixture", "", "write testdata/`NAME`.tar.bz2 with this version")

// facts are what differs from one fixture to the next.
type facts struct {
	ClusterID string
	// First is the revision of the first update, and Token that of the lock.
	First, Token client.Revision
	// Last is the state after the last update, which only the log holds.
	Last client.Digest
	// Receipts are the answers to the keyed additions, by idempotency key.
	Receipts map[string]string
	// Filled is a revision at which the swept keys were all there. Format 1 has none.
	Filled client.Revision
	// Permit is the token of a semaphore's holder. Format 1 has none.
	Permit client.Revision
	// Large is a revision at which largeKey had a value that lies in a block. Only format 3 has one.
	Large client.Revision `json:",omitzero"`
}

const (
	binaryValue = "\x00\xff\xfe\r\n"
	bulkPrefix  = "bulk/"
	bulkKeys    = 1000
	// So many keys make a run of the past, and their deletion a tombstone.
	sweptPrefix = bulkPrefix + "swept/\xff"
	sweptKeys   = 7000
	largeKey    = bulkPrefix + "large"
	// The semaphore's holder binds this key in a deferred transaction.
	permitKey = bulkPrefix + "permit"
)

var largeValue = strings.Repeat("large", 1000)

func TestWriteFixture(t *testing.T) {
	if *fixtureName == "" {
		t.Skip("runs only with -fixture NAME")
	}
	archive := filepath.Join("testdata", *fixtureName+fixtureSuffix)
	if _, err := os.Stat(archive); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s must stay as its release wrote it; choose a new name", archive)
	}
	binary, dir, addr := filepath.Join(t.TempDir(), "latchkey"), t.TempDir(), testcluster.FreeAddr(t)
	run(t, "go", "build", "-o", binary, "github.com/latchkey-kv/latchkey/cmd/latchkey")
	url := "http://" + addr
	c := connect(t, url)
	serve := func() (stop func(os.Signal)) {
		cmd := exec.CommandContext(t.Context(), binary, "serve", "--node.data_dir", filepath.Join(dir, "data"),
			"--storage.history", "1MiB", "--storage.history_age", "0s", "--http.listen", addr, "--peer.listen", "127.0.0.1:0", "--gossip.listen", "127.0.0.1:0")
		must(t, cmd.Start())
		_, err := c.Digest(t.Context(), 0) // It waits for a view.
		must(t, err)
		return func(signal os.Signal) {
			must(t, cmd.Process.Signal(signal))
			_ = cmd.Wait() // A kill shows as an error.
		}
	}
	f := facts{Receipts: map[string]string{}}
	var answer struct{ Revision, Token client.Revision }

	stop := serve()
	must(t, json.Unmarshal([]byte(send(t, "PUT", url+"/v1/kv/text", "old", "")), &answer))
	f.First = answer.Revision
	send(t, "PUT", url+"/v1/kv/text", "gr\u00fc\u00dfe", "")
	send(t, "PUT", url+"/v1/kv/binary", binaryValue, "")
	send(t, "PUT", url+"/v1/kv/empty", "", "")
	send(t, "PUT", url+"/v1/kv/gone", "soon", "")
	send(t, "PUT", url+"/v1/kv/timed?ttl=24h", "ticking", "")
	must(t, json.Unmarshal([]byte(send(t, "POST", url+"/v1/locks/leader?ttl=24h&owner=fixture", "", "")), &answer))
	f.Token = answer.Token
	send(t, "PUT", fmt.Sprintf("%s/v1/kv/bound?ttl=lock&lock=leader&token=%d", url, f.Token), "held", "")
	f.Receipts["stored"] = send(t, "POST", url+"/v1/kv/count?add=1", "", "stored")
	must(t, json.Unmarshal([]byte(send(t, "POST", url+"/v1/locks/pool?ttl=24h&limit=2", "", "")), &answer))
	f.Permit = answer.Token
	f.Large, _ = c.Put(t.Context(), largeKey, []byte(largeValue))
	send(t, "DELETE", url+"/v1/kv/"+largeKey, "", "")
	send(t, "PUT", url+"/v1/kv/large", largeValue, "")
	f.Filled = writeSwept(t, c)
	writeBulk(t, url)
	stop(syscall.SIGTERM) // This moves every update to bbolt.

	stop = serve()
	_, err := c.Txn(t.Context(), client.Txn{Then: []client.Op{client.OpDeletePrefix(sweptPrefix)}})
	must(t, err)
	bind := func() {
		send(t, "POST", fmt.Sprintf("%s/v1/txn?lock=pool&token=%d", url, f.Permit),
			fmt.Sprintf(`{"then":[{"op":"delete","prefix":%[1]q},{"op":"put","key":%[1]q,"value":"","ttl":"lock"}]}`, permitKey), "")
	}
	bind()
	send(t, "DELETE", url+"/v1/kv/gone", "", "")
	send(t, "PUT", url+"/v1/kv/late", "logged", "")
	f.Receipts["logged"] = send(t, "POST", url+"/v1/kv/count?add=1", "", "logged")
	backup := send(t, "GET", url+"/v1/backup", "", "")
	status, err := c.Status(t.Context())
	must(t, err)
	f.ClusterID = status.ClusterID
	bind() // Flushes follow each other during the purge, so only a last write can stay in the log.
	f.Last, err = c.Digest(t.Context(), 0)
	must(t, err)
	stop(syscall.SIGKILL)
	checkNeeds(t, dir, f)
	if t.Failed() {
		t.Fatal("the node flushed before it was killed; try again")
	}

	encoded, err := json.MarshalIndent(f, "", "\t")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "facts.json"), encoded, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "backup"), []byte(backup), 0o600))
	run(t, "tar", "-cjf", archive, "-C", dir, "data", "backup", "facts.json")
}

func writeSwept(t *testing.T, c *client.Client) (last client.Revision) {
	for txn := range sweptKeys / 1000 {
		puts := make([]client.Op, 1000)
		for i := range puts {
			puts[i] = client.OpPut(fmt.Sprint(sweptPrefix, txn, "/", i), []byte("v"))
		}
		result, err := c.Txn(t.Context(), client.Txn{Then: puts})
		must(t, err)
		last = result.Revision
	}
	return last
}

// writeBulk writes more keys than one flush takes, so that bbolt has some of them
// only in its history.
func writeBulk(t *testing.T, url string) {
	for txn := range bulkKeys / 100 {
		puts := make([]string, 100)
		for i := range puts {
			puts[i] = fmt.Sprintf(`{"op":"put","key":"%s%d/%d","value":"v"}`, bulkPrefix, txn, i)
		}
		send(t, "POST", url+"/v1/txn", `{"then":[`+strings.Join(puts, ",")+`]}`, "")
	}
}
