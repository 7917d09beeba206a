//go:build linux

package faulttest

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A devRun is `latchkey dev`, run in a process group of its own as by a shell.
type devRun struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string
}

func startDev(t *testing.T, command ...string) *devRun {
	t.Helper()
	d := &devRun{t: t, cmd: exec.Command(command[0], command[1:]...), output: filepath.Join(t.TempDir(), "output")}
	out, err := os.Create(d.output)
	must(t, err)
	defer out.Close()
	d.cmd.Stdout, d.cmd.Stderr = out, out
	d.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, d.cmd.Start())
	t.Cleanup(func() {
		if d.cmd.ProcessState == nil {
			_ = d.signal(syscall.SIGKILL)
		}
	})
	d.waitFor(`Ctrl-C`)
	return d
}

// signal signals the whole group, as a terminal does, and waits for its leader.
func (d *devRun) signal(signal syscall.Signal) error {
	must(d.t, syscall.Kill(-d.cmd.Process.Pid, signal))
	return d.cmd.Wait()
}

// waitFor waits for the output to match, and returns the last group of each match.
func (d *devRun) waitFor(pattern string) (found []string) {
	d.t.Helper()
	eventually(d.t, func() error {
		out, _ := os.ReadFile(d.output)
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(out), -1) {
			found = append(found, m[len(m)-1])
		}
		if found == nil {
			return fmt.Errorf("dev has not printed %q, but:\n%s", pattern, out)
		}
		return nil
	})
	return found
}

// shell runs the printed command that matches, as a user who pastes it would.
func (d *devRun) shell(pattern string) string {
	d.t.Helper()
	return mustExecute(d.t, "", "sh", "-c", `curl() { command curl -sS --noproxy '*' "$@"; }; `+d.waitFor(`(?m)^  (` + pattern + `)$`)[0])
}

func (d *devRun) waitStatus(want string) {
	d.t.Helper()
	eventually(d.t, func() error {
		if status := d.shell(`curl \S+/v1/status`); !regexp.MustCompile(`(?s)` + want).MatchString(status) {
			return fmt.Errorf("the status lacks %s: %s", want, status)
		}
		return nil
	})
}

func (d *devRun) waitNodesGone() {
	d.t.Helper()
	for _, pid := range d.waitFor(`pid (\d+)`) {
		eventually(d.t, func() error {
			// A zombie has no command line.
			if line, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(line), "serve") {
				return fmt.Errorf("process %s is left behind", pid)
			}
			return nil
		})
	}
}

// devPort returns a port for --port, with which all nine ports are free.
func devPort(t *testing.T) int {
	t.Helper()
	var port int
	eventually(t, func() error {
		addrs, err := localcluster.FreeAddrs()
		must(t, err)
		port = int(netip.MustParseAddrPort(addrs.HTTP).Port())
		probe, err := localcluster.New(localcluster.Config{Dir: t.TempDir(), Size: 3, FirstPort: port})
		if err == nil {
			probe.Close()
		}
		return err
	})
	return port
}

func TestDevDoesWhatItPrints(t *testing.T) {
	t.Parallel()
	needProgram(t, "curl")
	command := []string{program(t), "dev", "--dir", t.TempDir(), "--port", strconv.Itoa(devPort(t))}
	const read = `curl \S+/v1/kv/greeting`

	d := startDev(t, command...)
	d.shell(`curl -X PUT .*`)
	if got := d.shell(read); got != "hello" {
		t.Errorf("the third node has %q", got)
	}
	must(t, settings{"lock.strategy": "token-ring"}.Replace(d.waitFor(`edit lock.strategy in (.*)\.\n`)[0]))
	d.waitStatus(`"ready": ?true.*"strategy": ?"token-ring",\s*"revision"`)
	d.shell(`kill .*`)
	d.waitStatus(`"ready": ?true.*?"epoch": ?\d+,\s*"coordinator": ?2,\s*"members": ?\[\s*1,\s*2\s*\],\s*"roster"`)
	d.waitFor(`Node 3 is running again`)
	d.waitStatus(`"members": ?\[\s*1,\s*2,\s*3\s*\],\s*"roster"`)
	must(t, d.signal(syscall.SIGINT))
	d.waitNodesGone()

	d = startDev(t, append(command, "--strategy", "lamport")...)
	if got := d.shell(read); got != "hello" {
		t.Errorf("the second run has %q", got)
	}
	d.waitStatus(`"strategy": ?"lamport",\s*"revision"`)
	_ = d.signal(syscall.SIGKILL)
	d.waitNodesGone()
}

func TestDevUnderGoRunLeavesNoProcess(t *testing.T) {
	t.Parallel()
	program(t) // With the packages compiled, the wait below is only for the linker.
	d := startDev(t, "go", "run", mainPackage, "dev", "--dir", t.TempDir(), "--port", strconv.Itoa(devPort(t)))
	_ = d.signal(syscall.SIGINT) // The go command reports the interruption.
	d.waitFor(`Stopped`)
	d.waitNodesGone()
}

func TestDevNamesPortInUse(t *testing.T) {
	t.Parallel()
	port := devPort(t)
	taken := localcluster.FixedAddrs("127.0.0.1", port+1).Gossip
	squatter, err := net.ListenPacket("udp", taken)
	must(t, err)
	defer squatter.Close()
	out, err := execute("", program(t), "dev", "--dir", t.TempDir(), "--port", strconv.Itoa(port))
	if err == nil || !strings.Contains(out, taken) || !strings.Contains(out, "--port") {
		t.Errorf("dev: %v, want a refusal that names %s and the cure", err, taken)
	}
}
