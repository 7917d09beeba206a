//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

const patroniConfig = `
scope: test
name: %[1]s
restapi: {listen: "%[2]s", connect_address: "%[2]s"}
etcd3: {hosts: "%[3]s", username: app, password: %[4]s}
bootstrap:
  dcs: {ttl: 20, loop_wait: 1, retry_timeout: 9}
  initdb: [no-sync, {auth: trust}]
postgresql:
  listen: %[5]s
  connect_address: %[5]s
  data_dir: %[6]s/data
  pgpass: %[6]s/pgpass
  bin_dir: %[7]s
  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
  parameters: {unix_socket_directories: "%[6]s", fsync: "off"}
  basebackup: [{checkpoint: fast}, no-sync]
`

// A database is a PostgreSQL with its Patroni.
type database struct {
	*process
	dir  string
	psql []string
}

// postgresUser is who runs the databases, which refuse to run as root.
func postgresUser(t *testing.T) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	need(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func startDatabase(t *testing.T, c cluster, name, binDir string) *database {
	addrs := freeAddrs(t)
	dir, err := os.MkdirTemp("", "patroni") // Another user cannot enter the test's own.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	host, port, _ := net.SplitHostPort(addrs.Peer)
	config := fmt.Sprintf(patroniConfig, name, addrs.HTTP, strings.Join(c.addrs(""), ","), appToken, addrs.Peer, dir, binDir)
	d := &database{
		process: startAs(t, postgresUser(t), "patroni", save(t, dir, "patroni.yaml", config)), dir: dir,
		psql: []string{filepath.Join(binDir, "psql"), "-At", "-h", host, "-p", port, "-U", "postgres", "-c"},
	}
	t.Cleanup(d.crash)
	return d
}

// crash ends PostgreSQL too, which Patroni starts in a group of its own.
func (d *database) crash() {
	d.kill()
	file := filepath.Join(d.dir, "data", "postmaster.pid")
	content, _ := os.ReadFile(file) // It is absent if PostgreSQL does not run.
	if pid, err := strconv.Atoi(strings.SplitN(string(content), "\n", 2)[0]); err == nil {
		_ = errors.Join(syscall.Kill(pid, syscall.SIGKILL), os.Remove(file))
	}
}

func (d *database) answers(query, want string) {
	d.t.Helper()
	prints(d.t, want, append(d.psql, query)...)
}

func TestPatroniFailsOver(t *testing.T) {
	needPrograms(t, "patroni")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		need(t, errors.New("this test needs Debian's postgresql"))
	}
	t.Parallel()
	c, binDir := startGuardedCluster(t), filepath.Dir(found[0])
	primary := startDatabase(t, c, "first", binDir)
	primary.await("the leader with the lock")
	primary.answers("create table deaths (node int)", "CREATE")
	standby := startDatabase(t, c, "second", binDir)
	standby.await("following a leader")

	c.killEach(func(dead *localcluster.Node) {
		seen := strings.Count(primary.text(), "the leader with the lock")
		eventually(t, func() error {
			if strings.Count(primary.text(), "the leader with the lock") < seen+2 {
				return errors.New("the primary has not renewed its lock")
			}
			return nil
		})
		primary.answers(fmt.Sprintf("insert into deaths values (%d)", dead.ID), "INSERT")
	})
	standby.answers("select pg_is_in_recovery(), count(*) from deaths", "t|3")
	if strings.Contains(primary.text(), "demot") {
		t.Error("a node's death has demoted the primary")
	}
	c.Node(3).Kill()
	primary.crash()
	standby.answers("select pg_is_in_recovery(), count(*) from deaths", "f|3")
}
