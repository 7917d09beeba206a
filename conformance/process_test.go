//go:build linux

package conformance

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// need skips a test that lacks something, unless this is CI, which has it all.
func need(t *testing.T, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatal(err)
	default:
		t.Skip(err)
	}
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := exec.LookPath(name)
		need(t, err)
	}
}

// output runs a program to its end.
func output(t *testing.T, args ...string) (string, error) {
	out, err := exec.CommandContext(bounded(t), args[0], args[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// prints waits until a program succeeds, and prints some text.
func prints(t *testing.T, want string, args ...string) {
	t.Helper()
	eventually(t, func() error {
		got, err := output(t, args...)
		if err == nil && !strings.Contains(got, want) {
			return fmt.Errorf("%s prints %q, which lacks %q", strings.Join(args, " "), got, want)
		}
		return err
	})
}

// A process runs until it is killed, or its test ends.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	// kill ends its whole group.
	kill func()

	mu      sync.Mutex
	printed bytes.Buffer
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	return startAs(t, nil, args...)
}

func startAs(t *testing.T, user *syscall.Credential, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(args[0], args[1:]...)}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Dir, p.cmd.WaitDelay = p, p, os.TempDir(), patience/60
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: user}
	must(t, p.cmd.Start())
	p.kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // It fails if all have ended.
		_ = p.cmd.Wait()
	})
	t.Cleanup(func() {
		p.kill()
		if all := p.text(); t.Failed() {
			t.Logf("%s printed:\n%s", args[0], all[max(len(all)-4000, 0):])
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.Write(text)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.String()
}

func (p *process) await(want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if !strings.Contains(p.text(), want) {
			return fmt.Errorf("%s has not printed %q", p.cmd.Args, want)
		}
		return nil
	})
}

func save(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}
