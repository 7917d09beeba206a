package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

var must, save = testkit.Must, testkit.Save

func flagsOf(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(flags)
	must(t, flags.Parse(args))
	return flags
}

// reload gives a node a config as SIGHUP does.
func reload(t *testing.T, s *server.Server, content string) {
	t.Helper()
	s.ReloadFile(save(t, filepath.Join(t.TempDir(), "c.yaml"), content), nil)
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %q; want it to mention %q", fmt.Sprint(err), part)
		}
	}
}

func TestTheExampleConfigsRun(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"single"}, {"node1", "node2", "node3"}} {
		// Each address is moved to a free port, wherever the files name it.
		moved := map[string]string{}
		move := func(addresses ...string) string {
			var list []string
			for _, address := range addresses {
				if moved[address] == "" {
					moved[address] = testcluster.FreeAddr(t)
				}
				list = append(list, moved[address])
			}
			return strings.Join(list, ",")
		}
		var nodes []api
		root := t.TempDir()
		for _, name := range names {
			path := "../configs/" + name + ".yaml"
			c, err := server.LoadConfig(path, nil)
			must(t, err)
			c, err = server.LoadConfig(path, flagsOf(t, "--node.data_dir="+filepath.Join(root, c.Node.DataDir), "--cluster.join="+move(c.Cluster.Join...),
				"--http.listen="+move(c.HTTP.Listen), "--peer.listen="+move(c.Peer.Listen), "--gossip.listen="+move(c.Gossip.Listen)))
			must(t, err)
			s, err := server.Start(c, nil)
			nodes = append(nodes, adopt(t, s, err))
		}
		eventually(t, "the cluster serves", func() bool { return nodes[0].do("PUT /v1/kv/greeting", "hello").status < 300 })
		nodes[len(nodes)-1].do("GET /v1/kv/greeting").holds("hello")
	}
}

func TestASavedStrategyTakesEffectAndABadFileDoesNot(t *testing.T) {
	t.Parallel()
	dir, log := t.TempDir(), new(journal)
	naming := func(strategy string) string { return "lock:\n  strategy: " + strategy + "\n" }
	// As Kubernetes mounts a ConfigMap: c.yaml -> data/c.yaml, and data -> a version.
	mount := func(version, content string) {
		save(t, filepath.Join(dir, version, "c.yaml"), content)
		must(t, os.Symlink(version, filepath.Join(dir, "next")))
		must(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "data")))
	}
	path := filepath.Join(dir, "c.yaml")
	mount("v1", naming("central"))
	must(t, os.Symlink("data/c.yaml", path))
	flags := flagsOf(t, "--node.data_dir="+t.TempDir(), "--http.listen=127.0.0.1:0", "--peer.listen=127.0.0.1:0", "--gossip.listen=127.0.0.1:0")
	config, err := server.LoadConfig(path, flags)
	must(t, err)
	s, err := server.Start(config, log.logger())
	a := adopt(t, s, err)
	s.WatchConfig(path, flags)
	runs := func(strategy string) {
		t.Helper()
		eventually(t, "the node runs "+strategy, func() bool {
			a.do("POST /v1/kv/n?add=1").is(200)
			return a.do("GET /v1/status").field("strategy") == `"`+strategy+`"`
		})
	}

	mount("v2", naming("token-ring"))
	runs("token-ring")
	must(t, os.Rename(save(t, path+".new", naming("suzuki-kasami")), path))
	runs("suzuki-kasami")
	save(t, path, naming("lamport"))
	runs("lamport")

	for _, c := range [][2]string{{"", "is gone from"}, {"lock:\n", "is gone from"}, {"lock:\n  strategy:", "has no value"}, {naming("cent"), "is unknown"}} {
		before := log.count(c[1])
		save(t, path, c[0])
		eventually(t, "the log says "+c[1], func() bool { return log.count(c[1]) > before })
	}
	must(t, os.Remove(path))
	eventually(t, "the missing file is logged", func() bool { return log.count("cannot read the config") > 0 })
	equal(t, "votes", log.count("vote has changed"), 3)
	runs("lamport")
	save(t, path, naming("synchronized-clocks")+"  max_delay: 1ms\n")
	runs("synchronized-clocks")
	equal(t, "changes of the delay", log.count("lock.max_delay=1ms"), 1)
}

func TestACheckRefusesWhatAStartWould(t *testing.T) {
	for want, spoil := range map[string]func(*server.Config){
		"is not a number up to 65535": func(c *server.Config) { c.Cluster.Join = []string{"127.0.0.1:72010"} },
		"names no other node":         func(c *server.Config) { c.Node.Role = "follower" },
		"a port of its own":           func(c *server.Config) { c.HTTP.Listen, c.Etcd.Listen = "127.0.0.1:2379", "127.0.0.1:2379" },
	} {
		config := localConfig(t)
		must(t, server.CheckConfig(config, nil))
		spoil(&config)
		if err := server.CheckConfig(config, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the check gives %v, which lacks %q", err, want)
		}
	}
}
