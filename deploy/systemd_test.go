package deploy_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestSystemdConfig(t *testing.T) {
	withAndWithoutEtcd(t, "systemd/latchkey.yaml", testSystemdConfig)
}

func testSystemdConfig(t *testing.T, template string, etcd bool) {
	unit := read(t, "systemd/latchkey.service")
	filled := strings.NewReplacer("NODE_ID", "2", "THIS_HOST", "kv2.example.com", "CLUSTER_SECRET", secret, "ADMIN_TOKEN", token).
		Replace(template)
	config := load(t, strings.Fields(after(t, unit, "ExecStart="))[1:], map[string]string{"/etc/latchkey/latchkey.yaml": filled}, nil)

	expect(t, "the restart policy", after(t, unit, "Restart="), "always")
	expect(t, "node.id", config.Node.ID, 2)
	expect(t, "the writable directory", "/var/lib/"+after(t, unit, "StateDirectory="), dataDir)
	expect(t, "cluster.size", config.Cluster.Size, len(config.Cluster.Join))
	expect(t, "the node's place in cluster.join", slices.Index(config.Cluster.Join, config.Gossip.Advertise), 1)
	expectEtcd(t, config, etcd, "kv2.example.com")
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd needs Linux")
	}
	// The check wants a program that exists.
	unit := strings.Replace(read(t, "systemd/latchkey.service"), "/usr/local/bin/latchkey", "/bin/true", 1)
	path := filepath.Join(t.TempDir(), "latchkey.service")
	must(t, os.WriteFile(path, []byte(unit), 0o644))
	// A bad line gets only a warning, which names the unit.
	if out := run(t, "systemd-analyze", "verify", path); strings.Contains(out, "latchkey.service") {
		t.Error(out)
	}
}
