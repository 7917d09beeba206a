package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// patience bounds every wait of these tests.
const patience = 30 * time.Second

// TestMain puts this binary on the PATH as latchkey, and acts the part when it is
// run by that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "latchkey" {
		main()
	}
	bin := testkit.Value(os.MkdirTemp("", "latchkey-bin"))
	defer os.RemoveAll(bin)
	if err := os.Symlink(testkit.Value(os.Executable()), filepath.Join(bin, "latchkey")); err != nil {
		log.Panic(err)
	}
	if err := os.Setenv("PATH", bin+":"+os.Getenv("PATH")); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = testkit.Eventually

// A shell runs command lines as a user would, in a directory of its own.
type shell struct {
	*testing.T
	dir       string
	endpoints []string
	client    *client.Client
}

func newShell(t *testing.T, endpoints ...string) *shell {
	c := testkit.Value(client.New(client.Config{Endpoints: endpoints}))
	t.Cleanup(func() { c.Close() })
	return &shell{t, t.TempDir(), endpoints, c}
}

// A process is a command line that has been started.
type process struct {
	*testing.T
	cmd         *exec.Cmd
	stdin       io.WriteCloser
	out, errors output
	wait        func() error
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

func (s *shell) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	return s.commandUntil(ctx, line)
}

func (s *shell) commandUntil(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.WaitDelay = s.dir, time.Second
	cmd.Env = append(os.Environ(), "LATCHKEY_ENDPOINTS="+strings.Join(s.endpoints, ","),
		"LATCHKEY_TOKEN=", "LATCHKEY_CA_FILE=", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// start runs one command in the background, in place of its shell.
func (s *shell) start(command string) *process { return s.launch("exec " + command) }

// launch bounds the wait for a process, and not its life, which may span many other waits.
func (s *shell) launch(line string) *process {
	life, kill := context.WithCancel(s.Context())
	p := &process{T: s.T, cmd: s.commandUntil(life, line)}
	p.stdin, p.cmd.Stdout, p.cmd.Stderr = testkit.Value(p.cmd.StdinPipe()), &p.out, &p.errors
	check(s.T, p.cmd.Start())
	p.wait = sync.OnceValue(func() error {
		defer time.AfterFunc(patience, kill).Stop()
		return p.cmd.Wait()
	})
	s.Cleanup(func() { _ = p.wait() }) // The end of the test has killed it.
	return p
}

// prints runs a line that must succeed, with exactly that output.
func (s *shell) prints(line, want string) {
	s.Helper()
	p := s.launch(line)
	p.exits(0)
	if p.out.String() != want {
		s.Fatalf("%s\nprinted %q, want %q", line, p.out.String(), want)
	}
}

// says runs a line that must end with that status, and mention each of the phrases.
func (s *shell) says(line string, status int, phrases ...string) {
	s.Helper()
	s.launch(line).exits(status, phrases...)
}

func (p *process) exits(status int, phrases ...string) {
	p.Helper()
	_ = p.wait() // The status is checked.
	said := p.out.String() + p.errors.String()
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.Fatalf("%s\nexited %d, want %d; it said:\n%s", p.cmd.Args[2], got, status, said)
	}
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			p.Fatalf("%s\ndid not say %q, but:\n%s", p.cmd.Args[2], phrase, said)
		}
	}
}

func (p *process) awaitOutput(phrase string) {
	p.Helper()
	defer func() {
		if p.Failed() {
			p.Logf("it has printed %q, and complained %q", p.out.String(), p.errors.String())
		}
	}()
	eventually(p.T, p.cmd.Args[2]+" prints "+phrase, func() bool { return strings.Contains(p.out.String(), phrase) })
}

func (p *process) signal(s syscall.Signal) { check(p.T, p.cmd.Process.Signal(s)) }

func (s *shell) write(name, content string) {
	check(s.T, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o700))
}

func (s *shell) awaitWaiters(lock string, count int) {
	s.Helper()
	eventually(s.T, "the queue has its length", func() bool {
		info, err := s.client.InspectLock(s.Context(), lock)
		return err == nil && len(info.Waiters) == count
	})
}
