//go:build linux

package faulttest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	storeFile    = "data.db"
	firstSegment = "log/0000000000000001.wal"
	sectorBytes  = 512
)

// rewrite changes a file of a node's data directory, and returns its path.
func rewrite(t *testing.T, n *node, name string, change func([]byte) []byte) string {
	t.Helper()
	path := filepath.Join(n.DataDir, name)
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
	return path
}

// A power cut in the middle of an append leaves the directory as it was before,
// but for the first sectors of the record.
func TestTornLogTailIsRecovered(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	n := c.Node(1)
	c.put(n, "early", "whole")
	n.Kill()
	before := filepath.Join(t.TempDir(), "before")
	must(t, os.CopyFS(before, os.DirFS(n.DataDir)))

	c.start(n)
	large := strings.Repeat("z", 8*sectorBytes)
	c.put(n, "torn", large)
	n.Kill()
	log, err := os.ReadFile(filepath.Join(n.DataDir, firstSegment))
	must(t, err)
	at := bytes.Index(log, []byte(large[:sectorBytes/2])) // The log cuts it into sectors.
	if at < 0 {
		t.Fatal("the value is not in the log")
	}
	clear(log[(at+len(large)/2)/sectorBytes*sectorBytes:])
	n.DataDir = before
	rewrite(t, n, firstSegment, func([]byte) []byte { return log })

	c.start(n)
	c.waitView(n)
	c.put(n, "later", "whole")
	n.Kill()
	c.start(n) // This start reads what was written over the tear.
	c.waitView(n)
	c.checkValue(n, "early", "whole")
	c.checkValue(n, "later", "whole")
	if a := (request{method: "GET", path: "/v1/kv/torn"}).settle(n); a.json().Code != "not_found" {
		t.Errorf("the torn write reads as %.100v", a)
	}
}

func TestAFlippedByteInTheLastBatchIsNamedAfterAKill(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	n := c.Node(1)
	c.put(n, "key", "acknowledged")
	n.Kill()
	path := rewrite(t, n, firstSegment, func(log []byte) []byte {
		log[len(bytes.TrimRight(log, "\x00"))-sectorBytes/2] ^= 1
		return log
	})
	c.start(n)
	eventually(t, func() error {
		if n.Running() {
			return errors.New("the node runs on")
		}
		return nil
	})
	c.checkRefusal(n, path, "damaged")
}

func TestDamagedFileIsNamedAndNeverServed(t *testing.T) {
	t.Parallel()
	const value = "a value that must never come back changed"
	damages := map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"truncated": func(data []byte) []byte { return data[:min(len(data)/2, 3*os.Getpagesize())] },
		"flipped": func(data []byte) []byte {
			// In a file that holds the value, every copy of it is hit.
			if bytes.Contains(data, []byte(value)) {
				return bytes.ReplaceAll(data, []byte(value), append([]byte{value[0] ^ 1}, value[1:]...))
			}
			data[len(data)/2] ^= 1
			return data
		},
	}
	original := startCluster(t, 1, nil)
	original.put(original.Node(1), "key", value)
	must(t, original.Stop())

	for _, file := range []string{"identity", storeFile, "log/manifest", firstSegment} {
		for name, damage := range damages {
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) {
				c := layOut(t, 1, nil)
				n := c.Node(1)
				must(t, os.CopyFS(n.DataDir, os.DirFS(original.Node(1).DataDir)))
				path := rewrite(t, n, file, damage)
				c.start(n)
				// Damage to a value may come to light only when that is read.
				eventually(c.t, func() error {
					a := request{method: "GET", path: "/v1/kv/key"}.send(n)
					if a.ok() || a.json().Code == "not_found" {
						t.Fatalf("the node serves from a damaged file: %v", a)
					}
					if n.Running() {
						return fmt.Errorf("the node runs on, and answers %v", a)
					}
					return nil
				})
				c.checkRefusal(n, path, "damaged")
			})
		}
	}
}

func TestNodeWithFullDiskDropsOutAndComesBack(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	const diskBytes = 64 << 20
	c := layOut(t, 3, nil)
	victim := c.Node(3)
	must(t, os.Mkdir(victim.DataDir, 0o700))
	must(t, syscall.Mount("tmpfs", victim.DataDir, "tmpfs", 0, fmt.Sprint("size=", diskBytes)))
	t.Cleanup(func() { must(t, syscall.Unmount(victim.DataDir, syscall.MNT_DETACH)) })
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)
	l := startLoad(c, newRegisters(), new(counter))

	ballast := filepath.Join(victim.DataDir, ".ballast")
	if err := os.WriteFile(ballast, make([]byte, diskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	// This is more than the node's files have room for.
	const keys = 40
	large := strings.Repeat("x", 100<<10)
	for i := range keys {
		c.put(c.Node(1), fmt.Sprint("large/", i), large)
	}
	c.waitComplaint(victim, syscall.ENOSPC.Error())
	c.waitView(c.Without(victim)...)
	l.waitProgress("put", "add")

	must(t, os.Remove(ballast))
	c.waitView(c.Nodes...)
	l.finish()

	// What it has acknowledged since must really be on its disk.
	c.killAll()
	c.start(c.Node(2), victim)
	c.waitView(c.Node(2), victim)
	c.checkValue(victim, fmt.Sprint("large/", keys-1), large)
	c.checkIdentical(c.Node(2), victim)
}
