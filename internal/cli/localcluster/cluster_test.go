package localcluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// scripted lays out a cluster in which a shell script stands in for the binary.
func scripted(t *testing.T, dir, script string) *Cluster {
	t.Helper()
	c, err := New(Config{Dir: dir, Size: 2, Settings: Settings{"lock.strategy": "lamport"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	for _, n := range c.Nodes {
		n.Prefix = []string{"sh", "-c", script}
	}
	return c
}

func TestFailedStartQuotesTheLatestRun(t *testing.T) {
	t.Setenv("LATCHKEY_NODE_ID", "9")
	c := scripted(t, t.TempDir(), `echo earlier; exit 1`)
	n := c.Node(1)
	if err := c.Start(t.Context()); err == nil || !strings.HasSuffix(err.Error(), "earlier") {
		t.Fatalf("Start: %v, want the node's last words", err)
	}
	_ = n.Wait()
	n.Prefix[2] = `cat "$3"; echo "id=$LATCHKEY_NODE_ID"; exit 3`
	if err := n.Start(); err != nil {
		t.Fatal(err)
	}
	var exit *exec.ExitError
	if err := n.Wait(); !errors.As(err, &exit) || exit.ExitCode() != 3 || n.Killed() {
		t.Errorf("Wait: %v, want exit status 3", err)
	}
	if got, want := strings.Join(strings.Fields(n.Log()), " "), "lock: strategy: lamport id="; got != want {
		t.Errorf("the log is %q, want %q", got, want)
	}
}

func TestPortInUseIsRefusedBeforeAnythingStarts(t *testing.T) {
	addrs, err := FreeAddrs()
	if err != nil {
		t.Fatal(err)
	}
	squatter, err := net.Listen("tcp", addrs.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	_, err = New(Config{Dir: t.TempDir(), Size: 1, FirstPort: squatter.Addr().(*net.TCPAddr).Port})
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), addrs.HTTP) {
		t.Errorf("New: %v, want an error that names %s", err, addrs.HTTP)
	}
}

// The test runs itself again as the parent. Each node holds a FIFO open, which
// therefore ends when the last of them has died.
func TestNodesDieWithTheirParent(t *testing.T) {
	const dirVariable = "LOCALCLUSTER_PARENT_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		c := scripted(t, dir, fmt.Sprintf(`trap '' HUP; exec >%q; echo up; kill -STOP $$; exec sleep 120`, filepath.Join(dir, "fifo")))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		t.Fatal(c.Start(ctx))
	}

	dir := t.TempDir()
	path := filepath.Join(dir, "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), dirVariable+"="+dir)
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	fifo, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	lines := bufio.NewScanner(fifo)
	for range 2 {
		if !lines.Scan() {
			t.Fatal("a node did not start")
		}
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()

	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, fifo)
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Error("a node has outlived its parent")
	}
}
