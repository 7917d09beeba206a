package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/server"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func flagsOf(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.String("config", "", "a flag that is no setting")
	server.AddFlags(flags)
	must(t, flags.Parse(args))
	return flags
}

func load(t *testing.T, name, content string, args ...string) (server.Config, error) {
	t.Helper()
	return server.LoadConfig(save(t, filepath.Join(t.TempDir(), name), content), flagsOf(t, args...))
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %q; want it to mention %q", fmt.Sprint(err), part)
		}
	}
}

func sameConfig(t *testing.T, what string, got server.Config, err error, want server.Config) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	equal(t, what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Setenv("LATCHKEY_NODE_ID", "2")
	t.Setenv("LATCHKEY_LOCK_STRATEGY", "lamport")
	t.Setenv("LATCHKEY_CLUSTER_JOIN", "a:1, b:2")
	t.Setenv("LATCHKEY_AUTH_TOKENS", `[{"token":"`+appToken+`","prefix":"app/","read_only":true}]`)
	t.Setenv("LATCHKEY_PORT", "tcp://127.0.0.1:7001")
	t.Setenv("LATCHKEY_CLUSTER", "injected")
	got, err := load(t, "c.yaml", "node: {id: 1}\nlock: {strategy: token-ring}\ncluster: {size: 5}\n",
		"--node.id=3", "--insecure", "--http.hosts=a,b", "--http.hosts=c", "--storage.quota=1.5GB")
	want := server.DefaultConfig()
	want.Node.ID, want.Lock.Strategy, want.Cluster.Size, want.Insecure, want.Storage.Quota = 3, "lamport", 5, true, 1_500_000_000
	want.Cluster.Join, want.HTTP.Hosts = []string{"a:1", "b:2"}, []string{"a", "b", "c"}
	want.Auth.Tokens = []auth.Token{{Token: appToken, Prefix: "app/", ReadOnly: true}}
	sameConfig(t, "config", got, err, want)
}

func TestFilesWorkAsPeopleSaveThem(t *testing.T) {
	want := server.DefaultConfig()
	want.Node.ID, want.Lock.Strategy, want.Cluster.Lease, want.Storage.Quota = 2, "token-ring", time.Second, 2<<30
	want.Auth.Tokens = []auth.Token{{Token: appToken, Prefix: "App/", ReadOnly: true}}
	for name, content := range map[string]string{
		"c.yaml": "node:\n  id: 2\n\nlock:\n  strategy: token-ring\nhttp:\ncluster:\n  lease: 1s\n  join:\nstorage:\n  quota: 2GiB\n" +
			"auth:\n  tokens:\n    - token: T\n      prefix: App/\n      read_only: true\n",
		"C.YML": "Node: {ID: '2'}\nLOCK.STRATEGY: Token-Ring\ncluster: {lease: 1000ms}\nstorage: {quota: 2 gi}\n" +
			"auth: {tokens: [{Token: T, Prefix: App/, Read_Only: yes}]}",
		"c.toml": "[node]\nid = 2\n[lock]\nstrategy = 'token-ring'\n[cluster]\nlease = '1s'\n[storage]\nquota = 2147483648\n" +
			"[[auth.tokens]]\ntoken = 'T'\nprefix = 'App/'\nread_only = true\n",
		"c.json": `{"node":{"id":2},"lock":{"strategy":"token-ring"},"cluster":{"lease":"1s"},"storage":{"quota":2147483648},` + "\n" +
			`"auth":{"tokens":[{"token":"T","prefix":"App/","read_only":true}]}}`,
	} {
		content = strings.NewReplacer(": T\n", ": "+appToken+"\n", " T,", " "+appToken+",", "'T'", "'"+appToken+"'", `"T"`, `"`+appToken+`"`).Replace(content)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content)
		must(t, err)
		for form, saved := range map[string]string{"plain": content, "BOM and CRLF": "\uFEFF" + strings.ReplaceAll(content, "\n", "\r\n"), "UTF-16": utf16} {
			got, err := load(t, name, saved)
			sameConfig(t, name+", "+form, got, err, want)
		}
	}
}

func TestABadConfigIsNamedWithItsCure(t *testing.T) {
	for content, parts := range map[string][]string{
		"lock: {stratgy: central}":                          {"c.yaml", `"lock.stratgy" is unknown`, "lock.strategy, lock.max_delay"},
		"```yaml\nnode: {id: 1}\n```":                       {"Markdown fence"},
		"nodes:":                                            {`"nodes" is unknown`, "node.id"},
		"lock: lamport":                                     {"lock is a section", "lock.strategy"},
		"lock:\n  strategy:":                                {"lock.strategy has no value"},
		"lock:\n\tstrategy: central":                        {"c.yaml", "line 2", "never tabs"},
		"node:\n  id:\u00a01\n  data_dir: d":                {"line 2 has a no-break space"},
		"lock: {strategy: paxos}":                           append([]string{`lock.strategy "paxos"`}, lockmgr.Names()...),
		"node: {id: 0}\nlog: {level: x}":                    {"node.id 0", "1 to 65535", "log.level", "debug, info"},
		"node: {id: 1.5}":                                   {"node.id", "whole number"},
		"node: {data_dir: 010}":                             {"node.data_dir", "quotes"},
		"node: {id_from: latchkey}":                         {"node.id_from", "latchkey-0"},
		"node: {id: 1, id_from: a-0}":                       {"both set"},
		"cluster: {lease: 250}":                             {"cluster.lease", "unit"},
		"cluster: {size: 10}":                               {"cluster.size", "1 to 9"},
		"storage: {quota: lots}":                            {"storage.quota", "8GiB"},
		"storage: {quota: 8}":                               {"storage.quota 8B", "1KiB"},
		"http: {listen: localhost}":                         {"http.listen", "host:port"},
		"peer: {advertise: 'a:0'}":                          {"peer.advertise", "host:port"},
		"http: {tls: {cert_file: c}}":                       {"http.tls.key_file"},
		"insecure: maybe":                                   {"insecure", "true or false"},
		"insecure: true\ninsecure: false":                   {"already defined"},
		"insecure: true\nInsecure: false":                   {"insecure", "twice"},
		"lock: {strategy: central}\nlock.strategy: lamport": {"lock.strategy", "twice"},
		"node: {id: 1}\n---\nnode: {id: 2}":                 {"second YAML document"},
	} {
		_, err := load(t, "c.yaml", content)
		mentions(t, err, parts...)
	}
	_, err := load(t, "c.toml", "[node]\nid = ?")
	mentions(t, err, "c.toml", "line 2")
	_, err = load(t, "c.json", "{\n\"insecure\": true,}")
	mentions(t, err, "c.json", "line 2", "trailing commas")
	_, err = load(t, "c.ini", "")
	mentions(t, err, ".yaml")
	_, err = server.LoadConfig("missing.yaml", nil)
	mentions(t, err, "missing.yaml")
}

func TestAKeyGivenTwiceInJSONIsNamed(t *testing.T) {
	for content, parts := range map[string][]string{
		"{\"insecure\": false,\n\"insecure\": true}":                       {"c.json", "insecure is given twice"},
		`{"node": {"id": 1}, "node": {"data_dir": "d"}}`:                   {"node is given twice"},
		`{"node": {"id": 1, "\u0069d": 2}}`:                                {"node.id is given twice"},
		`{"auth": {"tokens": [{"prefix": "app/", "prefix": ""}]}}`:         {"auth.tokens[0].prefix is given twice"},
		`{"auth": {"tokens": [{"prefix": "app/", "Prefix": ""}]}}`:         {"auth.tokens[0].prefix is given twice"},
		`{"auth": {"tokens": {"` + secret + `": 1, "` + secret + `": 2}}}`: {"auth.tokens.(hidden) is given twice"},
	} {
		_, err := load(t, "c.json", content)
		mentions(t, err, parts...)
	}
	_, err := server.LoadConfig("", flagsOf(t, `--auth.tokens=[{"token":"`+appToken+`","read_only":true,"read_only":false}]`))
	mentions(t, err, "auth.tokens", "read_only is given twice")
}

func TestNoErrorRepeatsACredential(t *testing.T) {
	for _, c := range [][2]string{
		{"cluster: {secrets: [hush]}", "cluster.secrets: entry 1 is shorter"},
		{"cluster: {secrets: [[hush]]}", "cluster.secrets"},
		{"cluster: {secrets: {hush: 1}}", "must be a list"},
		{"cluster: {secrets: [*hush-0123456789abcdef]}", "anchor"},
		{"cluster: {secrets: [!!int hush-0123456789abcdef]}", "c.yaml"},
		{"cluster: {secrets: [{{hush: 1}: 1}]}", "c.yaml"},
		{"hush-0123456789abcdef", "c.yaml"},
		{"auth: {tokens: [{token: hush}]}", "auth.tokens: entry 1: the token is shorter"},
		{"auth: {tokens: [{hush-0123456789abcdef: app/}]}", "unknown"},
		{"auth: {tokens: [{token: hush 0123456789abcdef}]}", "space"},
		{"auth: {tokens: [{token: hush-0123456789abcdef, readonly: true}]}", `"readonly" is unknown`},
		{"auth: {tokens: [{token: hush-0123456789abcdef, prefix: }]}", "prefix is not text"},
		{"auth: {tokens: [hush-0123456789abcdef, hush-0123456789abcdef]}", "entries 1 and 2"},
		{"auth: {token: hush-0123456789abcdef}", "auth.tokens"},
	} {
		_, err := load(t, "c.yaml", c[0])
		mentions(t, err, c[1])
		if strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("%s: %v", c[0], err)
		}
	}
}

func TestListeningBeyondLoopbackNeedsProtection(t *testing.T) {
	secrets, tokens := "--cluster.secrets="+secret, "--auth.tokens="+rootToken
	check := func(args ...string) error {
		_, err := server.LoadConfig("", flagsOf(t, args...))
		return err
	}
	for _, key := range []string{"http.listen", "peer.listen", "gossip.listen"} {
		for _, host := range []string{"", "0.0.0.0", "[::]", "192.0.2.1", "node.example"} {
			listen := "--" + key + "=" + host + ":7000"
			mentions(t, check(listen), key, "cluster.secrets and auth.tokens", "insecure")
			mentions(t, check(listen, secrets), "set auth.tokens")
			mentions(t, check(listen, tokens), "set cluster.secrets")
			must(t, check(listen, secrets, tokens))
			must(t, check(listen, "--insecure"))
		}
		for _, host := range []string{"localhost", "127.0.0.2", "[::1]"} {
			must(t, check("--"+key+"="+host+":7000"))
		}
	}
}

func TestAPodsOrdinalGivesTheID(t *testing.T) {
	for name, id := range map[string]int{"latchkey-0": 1, "kv-2-10": 11, "latchkey-2.latchkey.svc-1": 3, "4": 5} {
		config, err := server.LoadConfig("", flagsOf(t, "--node.id_from="+name))
		must(t, err)
		equal(t, name, config.Node.ID, id)
	}
}

func TestTheManualAndTheExampleHaveEveryKey(t *testing.T) {
	config, err := server.LoadConfig("../configs/single.yaml", nil)
	sameConfig(t, "single.yaml", config, err, server.DefaultConfig())
	manual, err := os.ReadFile("../docs/config.md")
	must(t, err)
	for _, key := range server.Keys() {
		if !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("docs/config.md lacks %s", key)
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
