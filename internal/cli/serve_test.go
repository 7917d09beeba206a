package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
)

func TestServeLogsJSONAndLeavesCleanly(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	logs, stderr := io.Pipe()
	args := []string{"serve", "--log.format", "json", "--node.data_dir", t.TempDir(),
		"--http.listen", "127.0.0.1:0", "--peer.listen", "127.0.0.1:0", "--gossip.listen", "127.0.0.1:0"}
	status := make(chan int, 1)
	go func() {
		status <- Run(ctx, args, nil, io.Discard, stderr)
		_ = stderr.Close()
	}()

	put := make(chan error, 1)
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		var entry struct{ Msg, HTTP string }
		if err := json.Unmarshal(lines.Bytes(), &entry); err != nil {
			t.Errorf("this line is not JSON: %s", lines.Bytes())
		}
		if entry.Msg == "listening" {
			go func() {
				put <- putOnce(ctx, entry.HTTP)
				interrupt()
			}()
		}
	}
	if status := <-status; status != 0 {
		t.Fatalf("serve exits with %d", status)
	}
	if err := <-put; err != nil {
		t.Error(err)
	}
}

func putOnce(ctx context.Context, endpoint string) error {
	c, err := client.New(client.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Put(ctx, "key", nil)
	return err
}

func TestClusterCommandsRefuseBadInputBeforeStarting(t *testing.T) {
	dir := t.TempDir()
	typo := filepath.Join(dir, "typo.yaml")
	if err := os.WriteFile(typo, []byte("lock:\n  algorithm: lamport\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"absent.yaml":    {"serve", "--config", filepath.Join(dir, "absent.yaml")},
		"lock.algorithm": {"serve", "--config", typo},
		"suzuki-kasami":  {"demo", "--strategy", "raft"},
		"token-ring":     {"dev", "--dir", dir, "--strategy", "raft"},
		"from 3 to 9":    {"demo", "--nodes", "2"},
		"--port is 0":    {"dev", "--dir", dir, "--port", "0"},
		"--dir":          {"dev", "--dir", typo},
	} {
		var stderr strings.Builder
		if status := Run(t.Context(), args, nil, io.Discard, &stderr); status == 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%v: status %d and %q, want a failure that has %q", args, status, &stderr, want)
		}
	}
}
