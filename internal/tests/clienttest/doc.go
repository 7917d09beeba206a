// Package clienttest tests the Go client against real nodes and mocks of them.
//
// These tests are not beside the client because "go mod tidy" follows the imports
// of a dependency's tests, and would put all of the server's modules into the go.sum
// of every program that uses the client.
package clienttest
