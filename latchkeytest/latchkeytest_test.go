package latchkeytest_test

import (
	"net"
	"testing"

	"github.com/latchkey-kv/latchkey/latchkeytest"
)

func TestEachNodeHasItsOwnData(t *testing.T) {
	for range 2 {
		if sum, err := latchkeytest.Start(t).Add(t.Context(), "n", 1); sum != 1 || err != nil {
			t.Fatalf("got %d and %v", sum, err)
		}
	}
}

func TestANodeEndsWithItsTest(t *testing.T) {
	var endpoint string
	listens := func() bool {
		conn, err := net.Dial("tcp", endpoint)
		return err == nil && conn.Close() == nil
	}
	t.Run("a test", func(t *testing.T) {
		endpoint = latchkeytest.Endpoint(t)
		if !listens() {
			t.Fatal("the node does not listen")
		}
	})
	if listens() {
		t.Fatal("the node still listens")
	}
}
