// Package storage runs Kubernetes's tests of a storage back end, with the API server's own etcd
// store on top of a Latchkey node.
package storage
