// Package faulttest holds the tests that run the built binary, as a cluster of
// real processes, through crashes, partitions, bad disks and an operator's
// procedures. They judge it only by what clients and operators can see.
//
// The tests of networks and disks need Linux, root, iproute2, nftables and
// strace. They run in private network and mount namespaces, and change nothing
// on the host. With -short, every test that starts a process is skipped.
//
// Two benchmarks measure how long each fault pauses writes, and whether load
// alone ever ends a view:
//
//	go test ./internal/tests/faulttest -run '^$' -bench Pause -benchtime 10x
//	go test ./internal/tests/faulttest -run '^$' -bench Soak -benchtime 1x -soak 10m -timeout 15m
package faulttest
