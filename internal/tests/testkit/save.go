package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// Save writes a file, with any folders that it needs, and returns its path.
func Save(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
