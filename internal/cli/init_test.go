package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/server"
)

// exits runs a command, and checks its status and a part of what it prints.
func exits(t *testing.T, status int, part string, args ...string) {
	t.Helper()
	var out strings.Builder
	if got := Run(t.Context(), args, nil, &out, &out); got != status || !strings.Contains(out.String(), part) {
		t.Fatalf("%v exits with %d, want %d and %q:\n%s", args, got, status, part, &out)
	}
}

func succeeds[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInitWritesFoldersThatWorkWhereverTheyAreCopied(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new [cluster]")
	exits(t, 0, "[2001:db8::3]:7001", "init", "--dir", dir, "--etcd", "--names", "*.lb.example", "--hosts", "KV1.example.com., 192.0.2.2,[2001:db8::3]")
	exits(t, 0, `{"files":[`, "init", "add", "kv-4", "--follower", "--names", "*.lb.example", "--dir", dir, "--json")
	key := succeeds(os.ReadFile(filepath.Join(dir, "ca.key")))
	for i, host := range []string{"kv1.example.com", "192.0.2.2", "2001:db8::3", "kv-4"} {
		moved := filepath.Join(t.TempDir(), "etc")
		if err := os.Rename(filepath.Join(dir, host), moved); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(moved, "latchkey.yaml")
		exits(t, 0, "", "serve", "--check", "--config", path)
		c := succeeds(server.LoadConfig(path, nil))
		founds := c.Cluster.Size == 3 && slices.Contains(c.Cluster.Join, c.Gossip.Advertise)
		if c.Node.ID != i+1 || founds != (i < 3) || c.IsFollower() == founds || c.Etcd.Listen != ":2379" || len(c.Cluster.Join) != 3 {
			t.Errorf("%s has %+v", host, c)
		}
		leaf := pki.Certificates(succeeds(os.ReadFile(c.HTTP.TLS.CertFile)))[0]
		if err := errors.Join(leaf.VerifyHostname(host), leaf.VerifyHostname("localhost"), leaf.VerifyHostname("kv.lb.example")); err != nil {
			t.Error(err)
		}
		for _, entry := range succeeds(os.ReadDir(moved)) {
			secret := entry.Name() != "ca.pem" && entry.Name() != "cert.pem"
			if bytes.Contains(succeeds(os.ReadFile(filepath.Join(moved, entry.Name()))), key) || secret && succeeds(entry.Info()).Mode()&0o077 != 0 {
				t.Errorf("%s of %s gives a secret away", entry.Name(), host)
			}
		}
		if err := os.Remove(c.HTTP.TLS.KeyFile); err != nil {
			t.Fatal(err)
		}
		exits(t, 1, "http.tls.key_file", "serve", "--check", "--config", path)
	}
}

func TestInitRefusesBadInputAndOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, host := range []string{"kv1:7001", "../up", "https://kv1", "0.0.0.0", "10.0.0.256", `a"b`} {
		exits(t, 2, "is not a host", "init", "--dir", dir, "--hosts", host)
	}
	exits(t, 1, "twice", "init", "--dir", dir, "--hosts", "a,b,A")
	exits(t, 1, "0 hosts", "init", "--dir", dir)
	exits(t, 1, "ca.pem", "init", "--dir", dir, "--hosts", "ca.pem")
	exits(t, 2, "--dir", "init", "--hosts", "a")
	exits(t, 1, "latchkey init has written", "init", "renew", "--dir", dir)
	if left := succeeds(os.ReadDir(dir)); len(left) > 0 {
		t.Fatalf("refusals leave %v", left)
	}
	exits(t, 0, "", "init", "--dir", dir, "--hosts", "a")
	exits(t, 1, "overwrites nothing", "init", "--dir", dir, "--hosts", "b")
	exits(t, 1, "overwrites nothing", "init", "add", "a", "--dir", dir)
	exits(t, 1, "cannot name", "init", "client", "../ca", "--dir", dir)
}

func TestANodeFromInitServesTokensAndRenewedCertificates(t *testing.T) {
	dir := t.TempDir()
	exits(t, 0, "", "init", "--dir", dir, "--hosts", "127.0.0.1")
	exits(t, 0, "admin.key", "init", "client", "admin", "--dir", dir)
	certFile := filepath.Join(dir, "clients", "admin.pem")
	saveOnWindows := func(names ...string) {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(succeeds(os.ReadFile(path))), "\n", "\r\n")), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	before := succeeds(os.ReadFile(certFile))
	saveOnWindows("ca.pem", "ca.key", "127.0.0.1/cert.pem", "127.0.0.1/key.pem", "clients/admin.key")
	exits(t, 0, "cert.pem", "init", "renew", "--dir", dir)
	if bytes.Equal(before, succeeds(os.ReadFile(certFile))) {
		t.Error("the client's certificate is not renewed")
	}
	saveOnWindows("127.0.0.1/cert.pem", "clients/admin.pem")
	config := succeeds(server.LoadConfig(filepath.Join(dir, "127.0.0.1", "latchkey.yaml"), nil))
	config.HTTP.Listen, config.Peer.Listen, config.Gossip.Listen = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	config.HTTP.Advertise, config.Peer.Advertise, config.Gossip.Advertise, config.Cluster.Join = "", "", "", nil
	node := succeeds(server.Start(config, nil))
	defer node.Close()

	t.Setenv("LATCHKEY_ENDPOINTS", node.Addr())
	t.Setenv("LATCHKEY_CA_FILE", filepath.Join(dir, "ca.pem"))
	exits(t, 0, "", "put", "a", "one", "--token", strings.TrimSpace(string(succeeds(os.ReadFile(filepath.Join(dir, "admin.token"))))))
	t.Setenv("LATCHKEY_CERT_FILE", certFile)
	t.Setenv("LATCHKEY_KEY_FILE", filepath.Join(dir, "clients", "admin.key"))
	c := succeeds(client.New(client.FromEnv()))
	defer c.Close()
	if item := succeeds(c.Get(t.Context(), "a")); string(item.Value) != "one" {
		t.Errorf("the value is %q", item.Value)
	}
}
