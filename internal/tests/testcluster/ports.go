package testcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
)

// Ports come from below the ranges of the kernel and of localcluster, so that neither takes one
// while its node is stopped. They come in pairs: a test listens on the first, which keeps the
// tests of other processes from the second.
const firstPort, pairs = 7400, 1300

var pairOffset, pairsTried = rand.IntN(pairs), atomic.Int64{}

// FreeAddr returns a loopback address that is free for both TCP and UDP. No other test gets it until t has ended.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range pairs {
		port := firstPort + 2*((pairOffset+int(pairsTried.Add(1)))%pairs)
		claim, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		if canBind(syscall.SOCK_STREAM, port+1) && canBind(syscall.SOCK_DGRAM, port+1) {
			t.Cleanup(func() { claim.Close() })
			return fmt.Sprint("127.0.0.1:", port+1)
		}
		claim.Close()
	}
	t.Fatal("found no free port")
	return ""
}

// canBind lets no other test fork meanwhile. The child would have a copy of the socket until
// its exec, and so keep the port from the node that is about to listen on it.
func canBind(socketType, port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, socketType, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	// As for any listener, the closed connections of an earlier one are no obstacle.
	if socketType == syscall.SOCK_STREAM && syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) != nil {
		return false
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
}
