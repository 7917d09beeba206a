package testcluster

import (
	"net"
	"os/exec"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestAnAddressIsNotGivenOutTwice(t *testing.T) {
	first := FreeAddr(t)
	pairsTried.Add(-1) // As in another process, which comes to the same pair.
	if second := FreeAddr(t); second == first {
		t.Errorf("got %s again", second)
	}
}

func TestAnAddressIsFreeAtOnceWhileOthersFork(t *testing.T) {
	var forks sync.WaitGroup
	defer forks.Wait()
	for range 100 {
		forks.Go(func() { _ = exec.Command("true").Run() })
		addr := FreeAddr(t)
		testkit.Must(t, testkit.Value(net.Listen("tcp", addr)).Close())
		testkit.Must(t, testkit.Value(net.ListenPacket("udp", addr)).Close())
	}
}
