package main

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

const (
	anyPeerPorts = " --peer.listen 127.0.0.1:0 --gossip.listen 127.0.0.1:0"
	anyPorts     = " --http.listen 127.0.0.1:0" + anyPeerPorts
)

// serveShell returns a shell, and the line that starts the node that it talks to.
func serveShell(t *testing.T) (sh *shell, serve string) {
	t.Parallel()
	address := testcluster.FreeAddr(t)
	return newShell(t, address), "latchkey serve --http.listen " + address + anyPeerPorts
}

// fullPipe returns the writing end of a pipe that has no room, and is never read.
func fullPipe(t *testing.T) *os.File {
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	check(t, w.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := w.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the pipe did not fill: %v", err)
	}
	return w
}

func closedPipe(t *testing.T) *os.File {
	r, w, err := os.Pipe()
	check(t, errors.Join(err, r.Close()))
	t.Cleanup(func() { w.Close() })
	return w
}

func TestANodeServesAndExitsWhateverItsLogsReaderDoes(t *testing.T) {
	for name, pipe := range map[string]func(*testing.T) *os.File{"full": fullPipe, "closed": closedPipe} {
		t.Run(name, func(t *testing.T) {
			sh, serve := serveShell(t)
			node, rival := sh.command("exec "+serve), sh.command("exec "+serve)
			node.Stderr, rival.Stderr = pipe(t), pipe(t)
			check(t, node.Start())
			sh.prints(`latchkey put a 1 >/dev/null && latchkey get a`, "1")

			_ = rival.Run() // Its port is taken, which it cannot tell anyone.
			if status := rival.ProcessState.ExitCode(); status != 1 {
				t.Errorf("a start that fails ends with %v", rival.ProcessState)
			}
			check(t, node.Process.Signal(syscall.SIGTERM))
			check(t, node.Wait())
		})
	}
}

func TestSIGHUPRereadsTheConfig(t *testing.T) {
	sh, serve := serveShell(t)
	sh.write("node.yaml", "lock: {strategy: lamport}\n")
	node := sh.launch("LATCHKEY_CONFIG=node.yaml exec " + serve + " 2>&1")
	node.awaitOutput("strategy=lamport")

	// The node tells of a saved file once by itself, so the second time is for the signal.
	sh.write("node.yaml", "lock: {strategy: paxos}\n")
	node.awaitOutput("paxos")
	node.signal(syscall.SIGHUP)
	eventually(t, "the file is read again", func() bool { return strings.Count(node.out.String(), "paxos") >= 2 })
	sh.says(`latchkey put a 1`, 0)
	node.signal(syscall.SIGTERM)
	node.exits(0, "after SIGHUP", "leaving the cluster")
}

func TestAnEmptyConfigFileIsPointedOut(t *testing.T) {
	sh, serve := serveShell(t)
	sh.write("node.yaml", "")
	sh.start(serve + " --config node.yaml 2>&1").awaitOutput("the config file is empty")
}

func TestAnyGinModeIsHarmlessAndPassedOn(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.prints(`GIN_MODE=production latchkey lock a -- sh -c 'echo $GIN_MODE'`, "production\n")
}

func TestUnknownVariablesAreNamedAndSecretsAreNot(t *testing.T) {
	t.Parallel()
	sh := newShell(t, "127.0.0.1:1")
	const (
		unknown = "LATCHKEY_AUTH_TOKEN=hush LATCHKEY_STORAGE_QOUTA=1GiB LATCHKEY_HTTP_PORT=80 latchkey_node_id=2 "
		known   = "LATCHKEY_TOKEN=hush LATCHKEY_LOCK_TOKEN=1 LATCHKEY_LOCK_NAME=a LATCHKEY_LOG_LEVEL=info LATCHKEY_EMPTY= " +
			"LATCHKEY_PORT=tcp://127.0.0.1:7001 LATCHKEY_PORT_7001_TCP_ADDR=127.0.0.1 LATCHKEY_SERVICE_HOST=127.0.0.1 " +
			"LATCHKEY_PEERS_SERVICE_PORT_HTTP=7001 LATCHKEY_PEERS_PORT_7201_UDP=udp://127.0.0.1:7201 "
	)
	p := sh.launch(unknown + known + "latchkey serve --node.id 0")
	p.exits(1, "variable=LATCHKEY_AUTH_TOKEN similar=[LATCHKEY_AUTH_TOKENS]", "QOUTA similar=[LATCHKEY_STORAGE_QUOTA]", "LATCHKEY_HTTP_PORT", "latchkey_node_id")
	if said := p.errors.String(); strings.Count(said, "is ignored") != 4 || strings.Contains(said, "hush") {
		t.Errorf("want four warnings, and no value:\n%s", said)
	}

	for flags, status := range map[string]int{`--cluster.secrets 'hu"sh-hush'`: 1, `--cluster.secrets old, hush`: 2, `-cluster.secrets=hush`: 2} {
		p := sh.launch("latchkey serve " + flags)
		p.exits(status)
		if strings.Contains(p.errors.String(), "hush") {
			t.Errorf("%s: %s", flags, p.errors.String())
		}
	}
}
