package compat

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cli"
)

const format1Fixture, format2Fixture = "testdata/v1.0" + fixtureSuffix, "testdata/v1.1" + fixtureSuffix

// The migration is one commit of bbolt, which writes its pages and then one of the two
// headers. This test leaves the file as a kill after each of those writes would. A header
// lies within one sector, and so cannot be torn.
func TestAMigrationThatIsCutShortLosesNothing(t *testing.T) {
	for _, fixture := range []string{format1Fixture, format2Fixture} {
		t.Run(filepath.Base(fixture), func(t *testing.T) { cutMigration(t, fixture) })
	}
}

func cutMigration(t *testing.T, fixture string) {
	const pageBytes, headersBytes = 4096, 2 * 4096
	dir, _ := open(t, fixture)
	before := read(t, storePath(dir))
	s := openStore(t, storePath(dir))
	must(t, s.Upgrade())
	must(t, s.Close())
	after := read(t, storePath(dir))

	file := append(before, make([]byte, len(after)-len(before))...)
	var states [][]byte
	write := func(at, size int) {
		if written := after[at : at+size]; !bytes.Equal(file[at:at+size], written) {
			copy(file[at:], written)
			states = append(states, slices.Clone(file))
		}
	}
	for at := headersBytes; at < len(after); at += pageBytes {
		write(at, pageBytes)
	}
	for at := 0; at < headersBytes; at += pageBytes {
		write(at, pageBytes)
	}
	expect(t, "having written a page and a header", len(states) >= 2, true)

	for i, state := range states {
		t.Run(fmt.Sprint("after write ", i+1), func(t *testing.T) {
			t.Parallel()
			dir, f := open(t, fixture)
			must(t, os.WriteFile(storePath(dir), state, 0o600))
			checkDirectory(t, dir, f)
		})
	}
}

// Otherwise the backup that is taken before an upgrade would keep the old release out.
func TestABackupOfAStoppedNodeLeavesItsFormat(t *testing.T) {
	dir, f := open(t, format1Fixture)
	before := read(t, storePath(dir))
	args := []string{"backup", "--data-dir", filepath.Join(dir, "data"), filepath.Join(dir, "backup")}
	if cli.Run(t.Context(), args, strings.NewReader(""), t.Output(), t.Output()) != 0 {
		t.Fatal("the backup failed")
	}
	expect(t, "the store being unchanged", bytes.Equal(read(t, storePath(dir)), before), true)
	checkBackup(t, dir, f)
}
