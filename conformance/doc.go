// Package conformance shows that etcd's clients run unchanged on Latchkey. It is a module of its
// own, so that nobody who builds Latchkey fetches etcd's server or Kubernetes.
//
//	go -C conformance test ./...
//
// Its tests send the same calls to etcd and to Latchkey, check linearizability under faults, and
// run real programs through a node's death. Package storage has Kubernetes's own storage tests.
// A test whose program is not on the PATH skips, unless CI=true.
package conformance
