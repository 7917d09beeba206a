// Package compat has only tests. They hold this version to what earlier releases
// promised: that their files open, and that programs built on them compile.
//
// # Files
//
// Each testdata/NAME.tar.bz2 has a data directory and a backup that one release
// wrote. A fixture is never rewritten or deleted. A release that changes a format
// adds its own, with tar and bzip2 on the path:
//
//	go test ./internal/tests/compat -run TestWriteFixture -fixture v1.2
//
// # Exported API
//
// testdata/api.txt lists what other modules can use, one feature a line. A line
// that no longer holds is a break. Additions pass, and are recorded at a release:
//
//	go test ./internal/tests/compat -run TestAPI -record-api
//
// Recording also forgives a break, so its diff must only add lines.
package compat
