package deploy_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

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
