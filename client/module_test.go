package client_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// A replaced module has no checksum, so the one that the client adds shows in go.mod
// alone. Any other would show in go.sum, or fail for want of the network.
func TestImportingTheClientAddsOneModule(t *testing.T) {
	const module = "github.com/latchkey-kv/latchkey"
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod":  fmt.Sprintf("module user\n\nreplace %s => %q\n", module, testkit.Value(filepath.Abs(".."))),
		"main.go": fmt.Sprintf("package main\n\nimport _ %q\n\nfunc main() {}\n", module+"/client"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tidy := exec.Command("go", "mod", "tidy")
	tidy.Dir, tidy.Env = dir, append(os.Environ(), "GOPROXY=off", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=")
	if said, err := tidy.CombinedOutput(); err != nil {
		t.Fatalf("the client or its tests need another module: %v\n%s", err, said)
	}
	if sums, _ := os.ReadFile(filepath.Join(dir, "go.sum")); len(sums) > 0 {
		t.Errorf("the client or its tests bring other modules:\n%s", sums)
	}
	if mod := string(testkit.Value(os.ReadFile(filepath.Join(dir, "go.mod")))); !strings.Contains(mod, "require "+module+" ") || strings.Contains(mod, "indirect") {
		t.Errorf("go.mod should require this module alone:\n%s", mod)
	}
}
