package node

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

func TestASpoolReadsTheStoresFileAhead(t *testing.T) {
	const size = 4 << 20
	n := startNode(t, 1, t.TempDir())
	file := testkit.Value(os.OpenFile(n.disk.dir.Path(storeFile), os.O_RDWR, 0))
	defer file.Close()
	testkit.Must(t, file.Truncate(size)) // The new pages are in no cache.
	last := testkit.Value(unix.Mmap(int(file.Fd()), size-int64(os.Getpagesize()), 1, unix.PROT_READ, unix.MAP_SHARED))
	defer func() { testkit.Must(t, unix.Munmap(last)) }()
	cached := func() bool {
		var state byte
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&last[0])), 1, uintptr(unsafe.Pointer(&state)))
		return errno == 0 && state&1 == 1
	}
	var fs unix.Statfs_t
	if testkit.Must(t, unix.Statfs(file.Name(), &fs)); fs.Type == unix.TMPFS_MAGIC {
		t.Skip("tmpfs has nothing to read ahead")
	}
	spool := testkit.Value(n.Spool(func(*store.Cut, *os.File) error {
		testkit.Eventually(t, "the file's last page is cached", cached)
		return nil
	}))
	testkit.Must(t, spool.Close())
}
