package system

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// A Workshop is the temporary directory that holds a run's programs and data.
type Workshop struct {
	// Profiled builds Latchkey so that its nodes can be profiled.
	Profiled bool

	dir, source string
}

// NewWorkshop makes its directory under parent.
func NewWorkshop(ctx context.Context, parent string) (*Workshop, error) {
	source, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/latchkey-kv/latchkey").Output()
	if err != nil {
		return nil, fmt.Errorf("cannot find Latchkey's source (%w); run `go -C bench run .` in a checkout", err)
	}
	parent, err = filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "latchkey-bench-")
	return &Workshop{dir: dir, source: string(bytes.TrimSpace(source))}, err
}

// Close deletes the directory.
func (w *Workshop) Close() error { return os.RemoveAll(w.dir) }

// peerBinary builds a program for each system, so that none is charged for
// another's code in its memory.
func (w *Workshop) peerBinary(ctx context.Context, name string) (string, error) {
	if name == slowEtcd {
		return w.slowEtcdBinary(ctx)
	}
	return w.build(ctx, name, filepath.Join(w.source, "bench"), "./peer/"+name, nil)
}

const slowEtcd = "etcd-slow"

// slowEtcdBinary slows the syncs of etcd's log as slowsync.go.txt does Latchkey's. No overlay
// reaches into the module cache, so the build takes that module from a copy.
func (w *Workshop) slowEtcdBinary(ctx context.Context) (string, error) {
	const module = "go.etcd.io/etcd/client/pkg/v3"
	bench, copied := filepath.Join(w.source, "bench"), filepath.Join(w.dir, "etcd-pkg")
	original, err := exec.CommandContext(ctx, "go", "-C", bench, "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", err
	}
	requirements, err := os.ReadFile(filepath.Join(bench, "go.mod"))
	err = errors.Join(err, os.CopyFS(copied, os.DirFS(string(bytes.TrimSpace(original)))),
		os.WriteFile(copied+".mod", fmt.Appendf(requirements, "\nreplace %s => %q\n", module, copied), 0o600))
	if err != nil {
		return "", err
	}
	return w.build(ctx, slowEtcd, bench, "./peer/etcd", map[string]string{
		filepath.Join(bench, "go.mod"):                  copied + ".mod",
		filepath.Join(copied, "fileutil/sync_linux.go"): filepath.Join(bench, "internal/system/overlay/slowetcd.go.txt"),
	})
}

// PeerVersions names the releases that the peers are built from.
func (w *Workshop) PeerVersions(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Version}}",
		"go.etcd.io/etcd/server/v3", "github.com/nats-io/nats-server/v2").Output()
	etcd, nats, _ := bytes.Cut(bytes.TrimSpace(out), []byte("\n"))
	return fmt.Sprintf("etcd %s and NATS %s", etcd, nats), err
}

// latchkeyBinary builds in the product's own module, so it gets the versions and
// the default.pgo of a release. Overlays add what a release must not contain.
func (w *Workshop) latchkeyBinary(ctx context.Context, setup Setup) (string, error) {
	if setup.Binary != "" {
		return filepath.Abs(setup.Binary)
	}
	name, overlay := "latchkey", map[string]string{}
	replace := func(path, with string) {
		overlay[filepath.Join(w.source, path)] = filepath.Join(w.source, "bench/internal/system/overlay", with)
	}
	if w.Profiled {
		replace("cmd/latchkey/bench_profile.go", "profile.go.txt")
	}
	if setup.Faulty {
		name += "-faulty"
		replace("internal/node/wal/datasync_linux.go", "hangsync.go.txt")
	}
	if setup.Slow {
		name += "-slow"
		replace("internal/node/wal/datasync_linux.go", "slowsync.go.txt")
	}
	return w.build(ctx, name, w.source, "./cmd/latchkey", overlay)
}

func (w *Workshop) build(ctx context.Context, name, module, pkg string, overlay map[string]string) (string, error) {
	binary := filepath.Join(w.dir, name)
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	log.Printf("building %s", name)
	listing, err := json.Marshal(struct{ Replace map[string]string }{overlay})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(binary+".overlay", listing, 0o600); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "-C", module, "build", "-overlay", binary+".overlay", "-o", binary, pkg)
	// Releases have no cgo. An interrupted build leaves neither compilers nor scratch files.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+w.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return binary, nil
}
