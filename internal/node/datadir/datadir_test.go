package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

var must = testkit.Must

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// wantRefusal requires that Open fails with kind, if set, and names path.
func wantRefusal(t *testing.T, path string, kind error) {
	t.Helper()
	if _, err := Open(path); err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), path) {
		t.Fatalf("got %v, want %v with the path", err, kind)
	}
}

func TestADirectoryKeepsItsIdentity(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data", "node1")
	d := open(t, path)
	must(t, d.Assign(1))
	must(t, d.Close())

	again := open(t, path)
	if again.ID() != d.ID() || !again.Fresh() || open(t, t.TempDir()).ID() == d.ID() {
		t.Errorf("directory %d came back as %d, fresh: %t", d.ID(), again.ID(), again.Fresh())
	}
	must(t, again.MarkInitialized())
	temp, err := again.TempFile("x")
	must(t, err)
	must(t, errors.Join(temp.Close(), again.Close()))

	last := open(t, path)
	if _, err := os.Stat(temp.Name()); !errors.Is(err, fs.ErrNotExist) || last.Fresh() {
		t.Errorf("the temporary file: %v; fresh: %t", err, last.Fresh())
	}
	if err := last.Assign(2); err == nil || !strings.Contains(err.Error(), "set node.id to 1, or give node 2") {
		t.Errorf("another node's claim gave %v", err)
	}
	must(t, last.Assign(1))
}

func TestASecondOpenIsRefusedAndDisturbsNothing(t *testing.T) {
	path := t.TempDir()
	temp, err := open(t, path).TempFile("x")
	must(t, err)
	must(t, temp.Close())
	alias := filepath.Join(t.TempDir(), "alias")
	must(t, os.Symlink(path, alias))
	wantRefusal(t, path, ErrLocked)
	wantRefusal(t, alias, ErrLocked)
	_, err = os.Stat(temp.Name())
	must(t, err)
}

func TestOnlyAnUnusedDirectoryIsTakenOver(t *testing.T) {
	volume := t.TempDir()
	for _, name := range []string{"lost+found", ".keep", identityName + draftSuffix} {
		must(t, os.WriteFile(filepath.Join(volume, name), nil, 0o600))
	}
	open(t, volume)

	home := t.TempDir()
	precious := filepath.Join(home, tempName)
	must(t, os.WriteFile(precious, nil, 0o600))
	wantRefusal(t, home, ErrDamaged)
	wantRefusal(t, precious, nil)
	wantRefusal(t, filepath.Join(precious, "below"), nil)
	_, err := os.ReadFile(precious)
	must(t, err)
}

func TestADamagedOrNewerIdentityIsNamed(t *testing.T) {
	path := t.TempDir()
	d := open(t, path)
	must(t, d.Close())
	try := func(content []byte, want error) {
		must(t, os.WriteFile(d.Path(identityName), content, 0o600))
		wantRefusal(t, path, want)
	}
	intact := identityFormat.Encode(d.identity)
	for bit := range 8 * len(intact) {
		flipped := slices.Clone(intact)
		flipped[bit/8] ^= 1 << (bit % 8)
		try(flipped, ErrDamaged)
		try(intact[:bit/8], ErrDamaged)
	}
	try(Format{Magic: "something else entirely", Version: 1}.Encode(d.identity), ErrDamaged)
	try(identityFormat.Encode(uint8(0)), ErrDamaged)
	try(Format{Magic: identityFormat.Magic, Version: identityFormat.Version + 1}.Encode([99]byte{}), ErrNewer)
}

func TestACopyOfTheHandleInAChildKeepsNoLock(t *testing.T) {
	path := t.TempDir()
	d := open(t, path)
	defer syscall.Close(testkit.Value(syscall.Dup(int(d.handle.Fd()))))
	must(t, d.Close())
	open(t, path)
}
