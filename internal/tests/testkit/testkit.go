// Package testkit has what the tests of every package need.
package testkit

import (
	"testing"
	"time"
)

// Patience bounds a wait for what a busy machine only delays.
const Patience = 30 * time.Second

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Value returns the result of a call that must not fail.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually polls until a condition holds, and ends the test if it does not within Patience.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
