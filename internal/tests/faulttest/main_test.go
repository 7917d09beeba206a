//go:build linux

package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	// The test cache must know that these tests depend on all of the binary.
	_ "github.com/latchkey-kv/latchkey/internal/cli"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// sandboxVariable marks the copy of this process that has its own namespaces.
const sandboxVariable = "FAULTTEST_SANDBOX"

var (
	// noSandbox says why this process shares the host's network and mounts, if it does.
	noSandbox error
	buildDir  string
)

func TestMain(m *testing.M) {
	if os.Getenv(sandboxVariable) == "" {
		var status int
		status, noSandbox = rerunInSandbox()
		if noSandbox == nil {
			os.Exit(status)
		}
	} else {
		noSandbox = furnishSandbox()
	}
	var err error
	buildDir, err = os.MkdirTemp("", "faulttest")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// rerunInSandbox runs the tests in new network and mount namespaces, which the
// kernel removes with all their contents, however the tests end.
func rerunInSandbox() (status int, err error) {
	if _, err := exec.LookPath("ip"); err != nil {
		return 0, err
	}
	// The new network has no way out, so the modules must be at hand already.
	if out, err := exec.Command("go", "list", "-deps", mainPackage).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, out)
	}
	runtime.LockOSThread() // Pdeathsig follows the thread, not the process.
	defer runtime.UnlockOSThread()
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), sandboxVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	_ = cmd.Wait() // The status says it all.
	return cmd.ProcessState.ExitCode(), nil
}

func furnishSandbox() error {
	const namespaceDir = "/run/netns" // Where ip keeps the names of namespaces.
	return errors.Join(
		exec.Command("ip", "link", "set", "lo", "up").Run(),
		os.MkdirAll(namespaceDir, 0o755),
		syscall.Mount("tmpfs", namespaceDir, "tmpfs", 0, ""),
	)
}

// lacking skips a test for want of something, unless this is CI, which has it all.
func lacking(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	t.Skip(err)
}

func needSandbox(t testing.TB) {
	t.Helper()
	if noSandbox != nil {
		lacking(t, fmt.Errorf("this test needs root and iproute2: %w", noSandbox))
	}
}

func needProgram(t testing.TB, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	lacking(t, err)
}

const mainPackage = "github.com/latchkey-kv/latchkey/cmd/latchkey"

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", buildDir, mainPackage).CombinedOutput()
})

// program returns the path of the binary under test.
func program(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests of real processes")
	}
	if out, err := build(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return filepath.Join(buildDir, "latchkey")
}

// execute runs a program to its end and returns all that it printed.
func execute(stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(out))
	}
	return string(out), err
}

func mustExecute(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := execute(stdin, args...)
	must(t, err)
	return out
}

var must = testkit.Must
