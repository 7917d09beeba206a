package gossip

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// inOwnNetwork runs the test again in a network namespace, and reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	const marker = "IN_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		return true
	}
	_, noIP := exec.LookPath("ip")
	_, noTunnels := os.Stat("/dev/net/tun")
	if (os.Getuid() != 0 || errors.Join(noIP, noTunnels) != nil) && os.Getenv("CI") != "true" {
		t.Skip("it needs root, ip and /dev/net/tun")
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env, again.SysProcAttr = append(os.Environ(), marker+"=1"), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if out, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// mirror makes 192.0.2.2 a second address of 192.0.2.1, which each packet takes a delay to reach.
func mirror(t *testing.T, delay time.Duration) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	must(t, err)
	request, err := unix.NewIfreq("far")
	must(t, err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	must(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	must(t, exec.CommandContext(t.Context(), "sh", "-ec", "ip addr add 192.0.2.1/24 dev far; ip link set far up").Run())
	go func() {
		for {
			packet := make([]byte, 1500)
			n, err := unix.Read(fd, packet)
			if err != nil {
				return
			}
			packet[15], packet[19] = packet[19], packet[15] // Swapping the addresses keeps the checksums.
			time.AfterFunc(delay, func() { _, _ = unix.Write(fd, packet[:n]) })
		}
	}()
}

func TestAFarNodeIsNotTakenForFailed(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	mirror(t, 160*time.Millisecond)
	near, far := config(t, 1, 1), config(t, 2, 2)
	near.Listen, near.Advertise = "192.0.2.1:7201", "192.0.2.2:7201"
	far.Listen, far.Advertise, far.Join = "192.0.2.1:7202", "192.0.2.2:7202", []string{near.Advertise}
	a, b := start(t, near), start(t, far)
	a.await("the far node", func() bool { return len(a.Peers()) == 2 })

	time.Sleep(2500 * time.Millisecond) // Several probes each way, and the suspicion that would follow one.
	if n := a.accusations.Load() + b.accusations.Load(); n > 0 || len(a.Peers()) != 2 || len(b.Peers()) != 2 {
		t.Errorf("after %d accusations the nodes see %v and %v", n, a.Peers(), b.Peers())
	}
	must(t, b.Close())
	a.await("its failure", func() bool { return len(a.Peers()) == 1 })
}
