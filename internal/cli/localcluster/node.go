package localcluster

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// stopTimeout is how long a node may take to leave before it is killed.
const stopTimeout = 15 * time.Second

// A Node is one member's files and addresses, and its process if it has one.
// Changes to its fields take effect at its next Start.
type Node struct {
	ID int
	Addrs
	DataDir, ConfigFile, LogFile string
	Settings                     Settings
	// Join has gossip addresses. Nil stands for those of all the cluster's nodes.
	Join []string
	// Prefix is a command that runs the node by becoming it, so that signals
	// arrive: `ip netns exec NAME`, `strace -D` or `env GOGC=50`.
	Prefix []string

	cluster *Cluster
	last    atomic.Pointer[run]
}

// A run is one life of a node's process.
type run struct {
	process *os.Process
	// logStart is where its output begins in the log file.
	logStart int64
	// exited is closed once err is set.
	exited chan struct{}
	err    error
}

// URL returns the address of the node's HTTP API.
func (n *Node) URL() string {
	if n.cluster.Config.TLS {
		return "https://" + n.HTTP
	}
	return "http://" + n.HTTP
}

// Start starts the node's process, and does not wait for it to be ready.
func (n *Node) Start() error {
	if n.Running() {
		return fmt.Errorf("node %d is already running", n.ID)
	}
	args := slices.Concat(n.Prefix, []string{n.cluster.Config.Binary, "serve", "--config", n.ConfigFile}, n.Flags())
	cmd := exec.Command(args[0], args[1:]...)
	if n.cluster.Config.ConfigFile == "" {
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LATCHKEY_") })
		if err := n.Settings.Save(n.ConfigFile); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(n.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	r := &run{exited: make(chan struct{})}
	r.logStart, err = log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	n.cluster.guard.adopt(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start node %d: %w", n.ID, err)
	}
	r.process = cmd.Process
	n.last.Store(r)
	go func() {
		r.err = cmd.Wait()
		close(r.exited)
	}()
	return nil
}

// Flags returns the arguments that override the node's config file.
func (n *Node) Flags() []string {
	join, config := n.Join, n.cluster.Config
	if join == nil {
		for _, other := range n.cluster.Nodes {
			join = append(join, other.Gossip)
		}
	}
	var etcd []string
	if config.Etcd {
		etcd = []string{"--etcd.listen", n.Etcd, "--etcd.advertise", n.Etcd}
	}
	return slices.Concat([]string{
		"--node.id", strconv.Itoa(n.ID), "--node.data_dir", n.DataDir,
		"--http.listen", n.HTTP, "--http.advertise", n.HTTP,
		"--peer.listen", n.Peer, "--peer.advertise", n.Peer,
		"--gossip.listen", n.Gossip, "--gossip.advertise", n.Gossip,
		"--cluster.size", strconv.Itoa(config.Size), "--cluster.join", strings.Join(join, ","),
	}, etcd, config.Flags)
}

// Running reports whether the node has a process, frozen or not.
func (n *Node) Running() bool {
	if n.last.Load() == nil {
		return false
	}
	select {
	case <-n.Exited():
		return false
	default:
		return true
	}
}

// Kill ends the node's process, if it has one, with SIGKILL and waits for that.
func (n *Node) Kill() {
	if n.Running() {
		_ = n.Signal(syscall.SIGKILL) // It may have just exited.
		<-n.Exited()
	}
}

// The methods below are about the latest process, so the node must have been started.

// PID returns the id of the process.
func (n *Node) PID() int { return n.last.Load().process.Pid }

// Signal sends a signal to the process.
func (n *Node) Signal(signal syscall.Signal) error { return n.last.Load().process.Signal(signal) }

// Exited is closed once the process has ended.
func (n *Node) Exited() <-chan struct{} { return n.last.Load().exited }

// Wait waits for the process to end. Unless its status was 0, the error wraps an
// *exec.ExitError.
func (n *Node) Wait() error {
	r := n.last.Load()
	<-r.exited
	switch {
	case r.err == nil:
		return nil
	case n.Killed():
		return fmt.Errorf("node %d was ended (%w)", n.ID, r.err)
	}
	log := strings.TrimSpace(n.Log())
	lastLine := log[strings.LastIndexByte(log, '\n')+1:]
	return fmt.Errorf("node %d failed (%w): %s", n.ID, r.err, strings.TrimPrefix(lastLine, "latchkey: "))
}

// Killed waits for the process to end, and reports whether a signal did that.
func (n *Node) Killed() bool {
	r := n.last.Load()
	<-r.exited
	exit, ok := r.err.(*exec.ExitError) //nolint:errorlint // Cmd.Wait does not wrap it.
	return ok && !exit.Exited()
}

// Stop asks the node to leave, even if it is frozen, and returns as Wait does.
func (n *Node) Stop() error {
	_ = n.Signal(syscall.SIGTERM) // Wait tells if it had ended already.
	_ = n.Signal(syscall.SIGCONT)
	select {
	case <-n.Exited():
		return n.Wait()
	case <-time.After(stopTimeout):
		n.Kill()
		return fmt.Errorf("node %d had not left %v after SIGTERM, and was killed; see %s", n.ID, stopTimeout, n.LogFile)
	}
}

// Log returns what the process has printed so far.
func (n *Node) Log() string {
	data, err := os.ReadFile(n.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(data[min(n.last.Load().logStart, int64(len(data))):])
}
