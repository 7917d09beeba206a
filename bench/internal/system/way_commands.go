package system

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

// A program is a system's commands, with the flag that points them at one node.
type program struct{ binary, endpoint string }

// stream runs a command, whose name comes first in args.
func (p program) stream(ctx context.Context, input []byte, output io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, p.binary, args[0])
	if p.endpoint != "" {
		cmd.Args = append(cmd.Args, p.endpoint)
	}
	var complaint bytes.Buffer
	cmd.Args, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(cmd.Args, args[1:]...), bytes.NewReader(input), output, &complaint
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()} // The user's settings stay out.
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, complaint.Bytes())
	}
	return nil
}

func (p program) output(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var output bytes.Buffer
	err := p.stream(ctx, input, &output, args...)
	return output.Bytes(), err
}

func (p program) run(ctx context.Context, args ...string) error {
	return p.stream(ctx, nil, nil, args...)
}

func (p program) Put(ctx context.Context, key string, value []byte) error {
	return p.stream(ctx, value, nil, "put", key)
}

func (p program) Watch(ctx context.Context, key string, heard func([]byte)) error {
	lines, output := io.Pipe()
	go func() { output.CloseWithError(p.stream(ctx, nil, output, "watch", key)) }()
	defer lines.Close()
	return eachLine(lines, heard)
}

// count runs a command that prints a mark once for each key.
func (p program) count(ctx context.Context, mark byte, args ...string) (int, error) {
	c := counter{mark: mark}
	err := p.stream(ctx, nil, &c, args...)
	return c.found, err
}

type counter struct {
	mark  byte
	found int
}

func (c *counter) Write(text []byte) (int, error) {
	c.found += bytes.Count(text, []byte{c.mark})
	return len(text), nil
}

// commands are Latchkey's.
type commands struct {
	unable
	program
	dir string
}

func (c commands) Get(ctx context.Context, key string) ([]byte, error) {
	return c.output(ctx, nil, "get", key)
}

func (c commands) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	return c.output(ctx, nil, "get", key, "--revision", strconv.FormatInt(revision, 10))
}

func (c commands) List(ctx context.Context, prefix string) (int, error) {
	return c.count(ctx, '\n', "list", "--json", prefix)
}

func (c commands) Export(ctx context.Context, prefix string) (int, error) {
	return c.count(ctx, '\n', "export", prefix)
}

func (c commands) Txn(ctx context.Context, absent string, puts []Pair) error {
	return c.stream(ctx, txnJSON(absent, puts), nil, "txn")
}

func (c commands) Import(data load.Dataset) (func(context.Context) error, error) {
	file, err := os.Create(filepath.Join(c.dir, "keys.jsonl"))
	if err != nil {
		return nil, err
	}
	lines := bufio.NewWriter(file)
	for i := range data.Keys {
		fmt.Fprintf(lines, `{"key":%q,"value_base64":"%s"}`+"\n", data.Key(i), base64.StdEncoding.EncodeToString(data.Value(nil, i, 0)))
	}
	return func(ctx context.Context) error { return c.run(ctx, "import", file.Name()) }, errors.Join(lines.Flush(), file.Sync(), file.Close())
}

// WithLock runs a command under the lock in place of the function.
func (c commands) WithLock(ctx context.Context, name string, _ func(uint64)) error {
	return c.run(ctx, "lock", "--wait", "10m", name, "--", "true")
}

func (c commands) Lease(ctx context.Context, key string) error {
	return c.run(ctx, "register", key, "up", "--", "true")
}

func (c commands) Backup(ctx context.Context, path string) error { return c.run(ctx, "backup", path) }

func (c commands) Restore(ctx context.Context, path, dir string) error {
	return program{binary: c.binary}.run(ctx, "restore", "--data-dir", dir, path)
}

type etcdctl struct {
	unable
	program
	etcdutl string
}

func (c etcdctl) Get(ctx context.Context, key string) ([]byte, error) { return c.GetAt(ctx, key, 0) }

func (c etcdctl) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	value, err := c.output(ctx, nil, "get", key, "--print-value-only", "--rev", strconv.FormatInt(revision, 10))
	return bytes.TrimSuffix(value, []byte("\n")), err
}

func (c etcdctl) List(ctx context.Context, prefix string) (int, error) {
	objects, err := c.count(ctx, '{', "get", "--prefix", prefix, "-w", "json", "--command-timeout", "10m")
	return objects - 2, err // The others are the answer and its header.
}

func (c etcdctl) Export(ctx context.Context, prefix string) (int, error) { return c.List(ctx, prefix) }

func (c etcdctl) Txn(ctx context.Context, absent string, puts []Pair) error {
	script := fmt.Appendf(nil, "mod(%q) = \"0\"\n\n", absent)
	for _, p := range puts {
		script = fmt.Appendf(script, "put -- %q %+q\n", p.Key, p.Value)
	}
	said, err := c.output(ctx, append(script, "\n\n"...), "txn")
	return held(bytes.HasPrefix(said, []byte("SUCCESS")), err)
}

// WithLock runs a command under the lock in place of the function.
func (c etcdctl) WithLock(ctx context.Context, name string, _ func(uint64)) error {
	return c.run(ctx, "lock", name, "true")
}

func (c etcdctl) Lease(ctx context.Context, key string) error {
	said, err := c.output(ctx, nil, "lease", "grant", strconv.Itoa(leaseSeconds))
	if err != nil {
		return err
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(string(said), "lease "), " ")
	return errors.Join(c.run(ctx, "put", key, "up", "--lease", id), c.run(ctx, "lease", "revoke", id))
}

func (c etcdctl) Backup(ctx context.Context, path string) error {
	return c.run(ctx, "snapshot", "save", path)
}

func (c etcdctl) Restore(ctx context.Context, path, dir string) error {
	return program{binary: c.etcdutl}.run(ctx, "snapshot", "restore", path, "--data-dir", dir)
}
