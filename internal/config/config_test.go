package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

const (
	rootToken = "root-0123456789abcdef"
	appToken  = "app-0123456789abcdef"
	webToken  = "web-0123456789abcdef"
	secret    = "secret-0123456789abcdef"
	rootEntry = "{name: root, token: " + rootToken + "}"
)

func appEntry(fields string) string { return "{name: app, token: " + appToken + ", " + fields + "}" }

func tokenList(entries ...string) string {
	return "auth: {tokens: [" + strings.Join(entries, ", ") + "]}\n"
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v; want %v", what, got, want)
	}
}

var must, save = testkit.Must, testkit.Save

func flagsOf(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.String("config", "", "a flag that is no setting")
	AddFlags(flags)
	must(t, flags.Parse(args))
	return flags
}

func load(t *testing.T, name, content string, args ...string) (Config, error) {
	t.Helper()
	return Load(save(t, filepath.Join(t.TempDir(), name), content), flagsOf(t, args...))
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %q; want it to mention %q", fmt.Sprint(err), part)
		}
	}
}

func sameConfig(t *testing.T, what string, got Config, err error, want Config) {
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
	want := Default()
	want.Node.ID, want.Lock.Strategy, want.Cluster.Size, want.Insecure, want.Storage.Quota = 3, "lamport", 5, true, 1_500_000_000
	want.Cluster.Join, want.HTTP.Hosts = []string{"a:1", "b:2"}, []string{"a", "b", "c"}
	want.Auth.Credentials = []Credential{{Token: appToken, Grants: []Grant{{Prefix: "app/", ReadOnly: true}}}}
	sameConfig(t, "config", got, err, want)
}

func TestFilesWorkAsPeopleSaveThem(t *testing.T) {
	want := Default()
	want.Node.ID, want.Lock.Strategy, want.Cluster.Lease, want.Storage.Quota = 2, "token-ring", time.Second, 2<<30
	want.Auth.Credentials = []Credential{{Token: appToken, Grants: []Grant{{Prefix: "App/", ReadOnly: true}}}}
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
		"```yaml\nnode: {id: 1}\n```":                       {"c.yaml", "Markdown fence"},
		"nodes:":                                            {`"nodes" is unknown`, "node.id"},
		"lock: lamport":                                     {"lock is a section", "lock.strategy"},
		"lock:\n  strategy:":                                {"lock.strategy has no value"},
		"lock:\n\tstrategy: central":                        {"c.yaml", "line 2", "a tab"},
		"node:\n  id:\u00a01\n  data_dir: d":                {"line 3", "mapping values are not allowed"},
		"lock: {strategy: paxos}":                           append([]string{`lock.strategy "paxos"`}, lockmgr.Names()...),
		"node: {id: 0}\nlog: {level: x}":                    {"node.id 0", "1 to 65535", "log.level", "debug, info"},
		"node: {id: 1.5}":                                   {"node.id", "whole number"},
		"node: {data_dir: 010}":                             {"line 1", "quotes"},
		"node: {data_dir: 10}":                              {"node.data_dir", "quotes"},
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
	mentions(t, err, "c.json", "line 2", "invalid character '}'")
	_, err = load(t, "c.ini", "")
	mentions(t, err, ".yaml")
	_, err = Load("missing.yaml", nil)
	mentions(t, err, "missing.yaml")
}

func TestAKeyGivenTwiceInJSONIsNamed(t *testing.T) {
	for content, parts := range map[string][]string{
		"{\"insecure\": false,\n\"insecure\": true}":                       {"c.json", `duplicate field "insecure"`},
		`{"node": {"id": 1}, "node": {"data_dir": "d"}}`:                   {`duplicate field "node"`},
		`{"node": {"id": 1, "\u0069d": 2}}`:                                {`duplicate field "node.id"`},
		`{"auth": {"tokens": [{"prefix": "app/", "prefix": ""}]}}`:         {`duplicate field "auth.tokens[0].prefix"`},
		`{"auth": {"tokens": [{"prefix": "app/", "Prefix": ""}]}}`:         {"auth.tokens: entry 1: prefix is given twice"},
		`{"auth": {"tokens": {"` + secret + `": 1, "` + secret + `": 2}}}`: {`duplicate field "auth.tokens...."`},
	} {
		_, err := load(t, "c.json", content)
		mentions(t, err, parts...)
	}
	_, err := Load("", flagsOf(t, `--auth.tokens=[{"token":"`+appToken+`","read_only":true,"read_only":false}]`))
	mentions(t, err, "auth.tokens", `duplicate field "[0].read_only"`)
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
		{"auth: {tokens: [hush-0123456789abcdef, hush-0123456789abcdef]}", "entry 1: entry 2 has the same token"},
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
		_, err := Load("", flagsOf(t, args...))
		return err
	}
	for _, key := range []string{"http.listen", "etcd.listen", "peer.listen", "gossip.listen"} {
		for _, host := range []string{"", "0.0.0.0", "[::]", "192.0.2.1", "node.example"} {
			listen := "--" + key + "=" + host + ":7000"
			mentions(t, check(listen), key, "cluster.secrets and auth.tokens", "insecure")
			mentions(t, check(listen, secrets), "set auth.tokens")
			mentions(t, check(listen, tokens), "set cluster.secrets")
			if key == "http.listen" || key == "etcd.listen" {
				mentions(t, check(listen, secrets, tokens), key, "http.tls", "http.plaintext")
			} else {
				must(t, check(listen, secrets, tokens))
			}
			mentions(t, check(listen, "--http.plaintext"), "cluster.secrets and auth.tokens")
			must(t, check(listen, secrets, tokens, "--http.plaintext"))
			must(t, check(listen, secrets, tokens, "--http.tls.cert_file=c", "--http.tls.key_file=k"))
			must(t, check(listen, "--insecure"))
		}
		for _, host := range []string{"localhost", "127.0.0.2", "[::1]"} {
			must(t, check("--"+key+"="+host+":7000"))
		}
	}
}

func TestAPodsOrdinalGivesTheID(t *testing.T) {
	for name, id := range map[string]int{"latchkey-0": 1, "kv-2-10": 11, "latchkey-2.latchkey.svc-1": 3, "4": 5} {
		config, err := Load("", flagsOf(t, "--node.id_from="+name))
		must(t, err)
		equal(t, name, config.Node.ID, id)
	}
}

func TestTheManualAndTheExampleHaveEveryKey(t *testing.T) {
	config, err := Load("../../configs/single.yaml", nil)
	sameConfig(t, "single.yaml", config, err, Default())
	manual, err := os.ReadFile("../../docs/config.md")
	must(t, err)
	for _, key := range keysUnder("", config.settings()) {
		if !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("docs/config.md lacks %s", key)
		}
	}
}

func TestABadEntryIsNamedWithItsCure(t *testing.T) {
	t.Parallel()
	file := func(content string) string { return save(t, filepath.Join(t.TempDir(), "f"), content) }
	for content, want := range map[string]string{
		tokenList(appEntry("grants: []")):                             "empty list of grants",
		tokenList(appEntry("grants: ")):                               "must be a list",
		tokenList(appEntry("grants: [{}]")):                           "grant 1: it has no prefix",
		tokenList(appEntry("grants: [app/]")):                         "grant 1: it has no prefix",
		tokenList(appEntry("grants: [{prefix: a, Prefix: b}]")):       "given twice",
		tokenList(appEntry("grants: [{prefix: a, readonly: true}]")):  `"readonly" is unknown`,
		tokenList(appEntry("prefix: a, grants: [{prefix: b}]")):       "takes the place of prefix",
		tokenList(appEntry("token_file: f")):                          "both token and token_file",
		tokenList(rootEntry, "{name: app}"):                           "entry 2: it has no token",
		tokenList(rootEntry, "{name: root, token: "+webToken+"}"):     "the same name",
		tokenList(rootEntry, "{name: "+rootToken+", token_file: f}"):  "is a token",
		tokenList(`{name: "a\nb", token_file: f}`):                    "printable text",
		tokenList("{token_file: " + appToken + "}"):                   "cannot be read: no such file",
		tokenList("{token_file: " + file("\n") + "}"):                 "is empty",
		tokenList("{token_file: " + file(appToken+"\n"+secret) + "}"): "has 2 lines",
		tokenList(rootEntry, "{token_file: "+file(rootToken)+"}"):     "the same token",
		"cluster: {secrets_file: " + file(secret+"\nshort") + "}":     "cluster.secrets_file: entry 2 is shorter",
		"cluster: {secrets_file: f, secrets: [" + secret + "]}":       "both set",
		"http: {tls: {client_ca_file: f}}":                            "needs http.tls.cert_file",
		"log: {requests: some}":                                       "none, notable, writes, all",
	} {
		config, err := load(t, "c.yaml", content)
		if err == nil {
			_, err = Open(&config)
		}
		mentions(t, err, want)
		if strings.Contains(fmt.Sprint(err), "0123456789abcdef") {
			t.Errorf("%s: %v", content, err)
		}
	}
}
