// Package compat has only tests. They hold this version to what earlier releases
// promised: that their files open, and that their clusters upgrade.
//
// Each testdata/NAME.tar.bz2 has a data directory and a backup that one release
// wrote. Once released, a fixture is never rewritten or deleted. A release that changes a format
// adds its own, with tar and bzip2 on the path. Until then, delete it and write it again:
//
//	go test ./internal/tests/compat -run TestWriteFixture -fixture v1.2
package compat
