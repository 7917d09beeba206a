package store_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/latchkey-kv/latchkey/store"
)

// A backup can be checked without a node. This one is of an empty store; a real
// one comes from GET /v1/backup.
func ExampleSource_Verify() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "latchkey")
	check(err)
	defer os.RemoveAll(dir)
	disk, err := store.OpenBolt(filepath.Join(dir, "store"), "the store", 1<<20)
	check(err)
	check(store.Create(disk))
	s, err := store.Open(disk)
	check(err)
	defer s.Close()

	cut, err := s.Cut()
	check(err)
	defer cut.Close()
	var backup bytes.Buffer
	check(cut.WriteBackup(&backup))

	fmt.Println(store.Source{Name: "whole.backup", Reader: bytes.NewReader(backup.Bytes())}.Verify())
	fmt.Println(store.Source{Name: "half.backup", Reader: bytes.NewReader(backup.Bytes()[:backup.Len()/2])}.Verify())
	// Output:
	// 0 <nil>
	// 0 half.backup is damaged: it is cut short; use another copy
}
