package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

// withBackup returns a shell whose directory has the file backup, with a=kept.
func withBackup(t *testing.T) *shell {
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.says(`latchkey put a kept && latchkey backup backup`, 0)
	return sh
}

// found starts a cluster on the directories name1, name2 and so on.
func (s *shell) found(name string, size int) *shell {
	return newShell(s.T, testcluster.Start(s.T, size, func(c *server.Config) {
		c.Node.DataDir = filepath.Join(s.dir, name+strconv.Itoa(c.Node.ID))
	}).Endpoints()...)
}

func (s *shell) nextFencingToken() uint64 {
	p := s.launch(`latchkey lock job -- sh -c 'echo $LATCHKEY_LOCK_TOKEN'`)
	p.exits(0)
	return testkit.Value(strconv.ParseUint(strings.TrimSpace(p.out.String()), 10, 53))
}

func TestRestoringABackupAgainRepeatsNoToken(t *testing.T) {
	t.Parallel()
	sh := withBackup(t)
	last := sh.nextFencingToken()
	for i, flags := range []string{"", "", "--skip-ticks 2199023255552"} {
		name := fmt.Sprintf("restore%d-node", i)
		sh.says(`latchkey restore backup --data-dir `+name+`1 `+flags, 0)
		restored := sh.found(name, 1)
		token := restored.nextFencingToken()
		if token <= last {
			t.Fatalf("restore %d issued token %d after %d", i, token, last)
		}
		restored.says(fmt.Sprintf(`latchkey watch --after %d a`, last), 1, "history")
		last = token
	}
}

func TestARestoredLockFencesNothing(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1)
	send := func(node int, method, target string, want int) []byte {
		req := testkit.Value(http.NewRequestWithContext(t.Context(), method, cluster.URL(node)+target, nil))
		req.Header.Set("Idempotency-Key", method+target)
		res, err := http.DefaultClient.Do(req)
		check(t, err)
		defer res.Body.Close()
		if res.StatusCode != want {
			t.Errorf("%s %s on node %d gets %d, want %d", method, target, node+1, res.StatusCode, want)
		}
		return testkit.Value(io.ReadAll(res.Body))
	}
	var grant struct{ Token json.Number }
	if err := json.Unmarshal(send(0, "POST", "/v1/locks/job?ttl=1h", 200), &grant); err != nil {
		t.Fatal(err)
	}
	token := grant.Token.String()
	send(0, "PUT", "/v1/locks/job?token="+token, 200) // The backup has its receipt.
	sh := newShell(t, cluster.URL(0))
	sh.says(`latchkey backup backup && latchkey restore backup --data-dir node1`, 0)
	// The other founders learn of the restore from a snapshot.
	cluster = testcluster.Start(t, 3, func(c *server.Config) { c.Node.DataDir = filepath.Join(sh.dir, "node"+strconv.Itoa(c.Node.ID)) })
	for node := range 3 {
		send(node, "PUT", "/v1/kv/a?lock=job&token="+token, 409)
		send(node, "PUT", "/v1/locks/job?token="+token, 409)
		send(node, "POST", "/v1/locks/job", 409)
		send(node, "POST", "/v1/locks/job?ttl=1h", 409)
	}
	send(2, "DELETE", "/v1/locks/job?token="+token, 200)
}

func TestFoundersRestoredAtDifferentMomentsEndAlike(t *testing.T) {
	t.Parallel()
	sh := withBackup(t)
	sh.says(`for n in 3 1 2; do latchkey restore backup --data-dir node$n || exit; done`, 0)
	restored := sh.found("node", 3)
	restored.says(`latchkey verify`, 0, "identical (3 compared)")
	restored.prints(`latchkey get a`, "kept")
	restored.says(`latchkey put a new && latchkey verify`, 0, "identical (3 compared)")
}

func TestAHalfRestoredDirectoryIsRefusedUntilRestoredAgain(t *testing.T) {
	t.Parallel()
	sh := withBackup(t)
	backup := testkit.Value(os.ReadFile(filepath.Join(sh.dir, "backup")))
	restore := sh.start(`latchkey restore /dev/stdin --data-dir node1`)
	testkit.Value(restore.stdin.Write(backup[:len(backup)/2]))
	eventually(t, "the restore is under way", func() bool { return testkit.Value(filepath.Glob(sh.dir+"/node1/tmp/*")) != nil })
	restore.signal(syscall.SIGKILL)
	restore.exits(-1)

	serve := `latchkey serve --node.data_dir node1` + anyPorts
	sh.says(serve, 1, "node1 is half restored", "latchkey restore")
	sh.says(`echo junk >junk; latchkey restore junk --data-dir node1`, 1, "damaged")
	sh.says(serve, 1, "half restored")
	sh.says(`latchkey restore backup --data-dir node1`, 0)
	sh.found("node", 1).prints(`latchkey get a`, "kept")
}
