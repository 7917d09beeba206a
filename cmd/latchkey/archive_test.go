package main

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

func TestRecoveryFromAnArchive(t *testing.T) {
	t.Parallel()
	place, key := filepath.Join(t.TempDir(), "new"), testkit.Value(age.GenerateX25519Identity()) //nolint:staticcheck // Most users have such keys.
	archived := func(c *server.Config) { c.Backup.To, c.Backup.Recipients = place, []string{key.Recipient().String()} }
	cluster := testcluster.Start(t, 3, archived)
	sh := newShell(t, cluster.URL(0))
	shipped := func(sh *shell, node int) {
		testkit.Eventually(t, "the archive is level", func() bool {
			return sh.command(fmt.Sprintf(`latchkey status --json | grep -q '"node":%d,"endpoint.*"shipping":true,"revision":[1-9][0-9]*,"lag":0}'`, node)).Run() == nil
		})
	}
	sh.write("key", "\ufeff# created: today\r\n\r\n"+key.String()+" \r\n")
	from := " --from " + place + " --identity key"
	shipped(sh, 3)

	sh.says(`latchkey put other 1 && latchkey put app/b 1`, 0)
	good := testkit.Value(sh.client.Put(t.Context(), "app/a", []byte("a secret")))
	then := time.Now().Format(time.RFC3339Nano)
	sh.says(`latchkey delete app/ --prefix && latchkey forget`, 0, "erases nothing in the archive")
	cluster.Stop(2)
	cluster.WaitReady()
	sh.says(`latchkey put app/c 1 && latchkey put other 2`, 0)
	shipped(sh, 2)
	sh.says(`latchkey status --timeout 1s`, 1, "Its archive reaches")
	sh.says(`grep -r 'a secret' `+place, 1)
	sh.says(`latchkey backups --from `+place, 0, "Restorable from")
	sh.says(`latchkey backups --from `+place+` | grep gap`, 1)
	sh.says(`latchkey backups --check --from `+place, 1, "--identity")
	sh.says(`latchkey backups --check --json`+from, 0, `"checked":true`)
	sh.says(`latchkey backups --from nowhere`, 1, "no archive")
	sh.says(`latchkey restore file --to 5 --data-dir data`, 2, "--from")
	sh.says(`latchkey restore --to 1h --data-dir data`+from, 1, "cannot be restored", "give a --to from revision")

	sh.says(`latchkey rollback app/ --prefix --to `+then+from, 0, fmt.Sprint("is revision ", good), "2 created, 0 updated, 1 deleted")
	sh.prints(`latchkey get app/a && latchkey get other`, "a secret2")
	digest := testkit.Value(sh.client.Digest(t.Context(), 0))
	cluster.Stop(1)
	cluster.Stop(0)
	sh.says(`latchkey restore --data-dir data`+from, 0, fmt.Sprint("as of revision ", digest.Revision), digest.Digest, "ends there")

	// The restored cluster ships to the same place, beside its ancestor.
	heir := newShell(t, testcluster.Start(t, 1, archived, func(c *server.Config) { c.Node.DataDir = filepath.Join(sh.dir, "data") }).URL(0))
	heir.says(`latchkey verify`, 0, digest.Digest)
	shipped(heir, 1)
	sh.says(`latchkey restore --data-dir again`+from, 2, "--cluster")
	id := testkit.Value(heir.client.Status(t.Context())).ClusterID
	sh.says(`latchkey restore --data-dir again --json --cluster `+id+from, 0, digest.Digest)
	sh.says(`rm `+place+"/"+id+`/full/* && truncate -s -1 $(ls `+place+`/*/updates/* | head -1) && latchkey backups --check`+from, 1, "is damaged", "no full backup")
}

func TestForgetWaitsForAShipperThatHasYetToBegin(t *testing.T) {
	t.Parallel()
	place, key := t.TempDir(), testkit.Value(age.GenerateX25519Identity()) //nolint:staticcheck // Most users have such keys.
	sh := newShell(t, testcluster.Start(t, 1, func(c *server.Config) {
		c.Backup.To, c.Backup.Recipients = place, []string{key.Recipient().String()}
	}).URL(0))
	first := testkit.Value(sh.client.Put(t.Context(), "k", []byte("first")))
	sh.write("key", key.String())
	sh.says(`latchkey put k second && latchkey forget`, 0)
	sh.says(fmt.Sprint(`latchkey restore --data-dir data --identity key --from `, place, ` --to `, first), 0, fmt.Sprint("as of revision ", first))
}
