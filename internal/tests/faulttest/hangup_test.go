//go:build linux

package faulttest

import (
	"os/signal"
	"strconv"
	"syscall"
	"testing"
)

func TestDevStopsInGoodOrderWhenItsTerminalCloses(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("SIGHUP is ignored, as under nohup, and dev would inherit that")
	}
	t.Parallel()
	d := startDev(t, program(t), "dev", "--dir", t.TempDir(), "--port", strconv.Itoa(devPort(t)))
	must(t, d.signal(syscall.SIGHUP))
	d.waitFor(`Stopped`)
	d.waitNodesGone()
}
