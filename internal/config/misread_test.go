package config

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestAPlaceholderIsNeverTakenForTheValue(t *testing.T) {
	for _, text := range []string{
		"${LATCHKEY_ADMIN_TOKEN}", "${T}", "prod-${TOKEN:-0123456789abcdef}", "$LATCHKEY_ADMIN_TOKEN", "$latchkey_admin_token",
		"$(LATCHKEY_ADMIN_TOKEN)", "$(cat /run/secrets/token)", "{{ .Values.adminToken }}", "%LATCHKEY_ADMIN_TOKEN%",
	} {
		_, err := load(t, "c.yaml", "auth: {tokens: [{token: "+strconv.Quote(text)+"}]}")
		mentions(t, err, "auth.tokens holds a placeholder", "LATCHKEY_AUTH_TOKENS")
		for _, key := range []string{"auth.tokens", "cluster.secrets", "cluster.join", "node.data_dir"} {
			_, err = Load("", flagsOf(t, "--"+key+"="+text))
			mentions(t, err, key+" holds a placeholder")
		}
	}
	for content, part := range map[string]string{
		"node: {data_dir: $HOME/data}":                                 "placeholder",
		"node: {data_dir: ~/data}":                                     "only a shell",
		"peer: {advertise: '$HOST:7101'}":                              "placeholder",
		"auth: {tokens: [{token: " + appToken + ", prefix: '${A}/'}]}": "placeholder",
		"auth:\n  tokens:\n    - token: !env LATCHKEY_ADMIN_TOKEN":     "line 3: a tag",
	} {
		_, err := load(t, "c.yaml", content)
		mentions(t, err, part)
	}
}

func TestAPasswordMayHaveAnyPunctuation(t *testing.T) {
	for _, password := range []string{`$Xk9mQ2vLp8rT4wZ7a`, `a$b{c}d%e(f)g0123456`, `0123456789"abcdef`, `"0123456789abcdef`} {
		config, err := Load("", flagsOf(t, "--cluster.secrets="+password+","+secret, "--cluster.secrets="+rootToken))
		must(t, err)
		equal(t, "the secrets", strings.Join(config.Cluster.Secrets, " "), password+" "+secret+" "+rootToken)
	}
	_, err := load(t, "c.yaml", "auth: {tokens: [{token: "+appToken+", prefix: $SYS/}]}")
	must(t, err)
}

func TestANumberIsTheSameInYAMLAndInAFlagOrIsRefused(t *testing.T) {
	for n := 1; n < 120; n++ {
		text := fmt.Sprintf("%03d", n)
		config, err := load(t, "c.yaml", "node:\n  id: "+text)
		if n >= 10 && !strings.ContainsAny(text, "89") && n < 100 {
			mentions(t, err, "line 2", "leading zero")
			continue
		}
		must(t, err)
		equal(t, text, config.Node.ID, n)
	}
	_, err := load(t, "c.yaml", "node: {id: 1}\n---\nnode: {id: 2")
	mentions(t, err, "second YAML document")
}
