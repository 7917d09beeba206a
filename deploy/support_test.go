// Package deploy_test holds the deployment files against the real config loader
// and a real node. It runs no container engine and no service manager.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

const (
	secret    = "a-secret-of-this-test"
	token     = "a-token-of-this-test"
	configDir = "/etc/latchkey"
	dataDir   = "/var/lib/latchkey"
)

var must = testkit.Must

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// after returns the rest of the last line that begins with prefix.
func after(t *testing.T, text, prefix string) string {
	t.Helper()
	at := strings.LastIndex(text, "\n"+prefix)
	if at < 0 {
		t.Fatalf("no line begins with %q", prefix)
	}
	rest, _, _ := strings.Cut(text[at+1+len(prefix):], "\n")
	return rest
}

// load returns the settings that `latchkey ARGS` would run with, with these files in
// configDir and these variables. It fails unless they are protected, and keep data on the volume.
func load(t *testing.T, args []string, files, env map[string]string) server.Config {
	t.Helper()
	flags := pflag.NewFlagSet("latchkey", pflag.ContinueOnError)
	path := flags.String("config", "", "")
	config.AddFlags(flags)
	must(t, flags.Parse(args))
	expect(t, "the command", strings.Join(flags.Args(), " "), "serve")

	// The loader passes over a misspelt variable in silence.
	known := map[string]bool{"LATCHKEY_TOKEN": true, "LATCHKEY_ENDPOINTS": true, "LATCHKEY_CA_FILE": true}
	flags.VisitAll(func(f *pflag.Flag) { known["LATCHKEY_"+strings.ToUpper(strings.ReplaceAll(f.Name, ".", "_"))] = true })
	for name, value := range env {
		if strings.HasPrefix(name, "LATCHKEY_") && !known[name] {
			t.Errorf("%s is no setting", name)
		}
		t.Setenv(name, value)
	}

	dir := t.TempDir()
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	expect(t, "the config's directory", filepath.Dir(*path), configDir)
	config, err := server.LoadConfig(filepath.Join(dir, filepath.Base(*path)), flags)
	must(t, err)
	expect(t, "insecure", config.Insecure, false)
	expect(t, "node.data_dir", config.Node.DataDir, dataDir)
	return config
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", program)
	}
}

// run returns what a program prints, if it succeeds.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	need(t, program)
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}
