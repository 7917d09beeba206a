package client_test

import (
	"context"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// The examples run the server as a program. To import it here would put its
// modules into the go.sum of everyone who imports the client.

// scratch holds that program and its data.
var scratch string

func TestMain(m *testing.M) {
	scratch = testkit.Value(os.MkdirTemp("", "latchkey-examples"))
	defer os.RemoveAll(scratch)
	m.Run()
}

var buildServer = sync.OnceValue(func() string {
	program := filepath.Join(scratch, "latchkey")
	if said, err := exec.Command("go", "build", "-o", program, "../cmd/latchkey").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, said)
	}
	return program
})

// startNode runs a one-node cluster for an example, and returns a client of it. A
// program would just call client.New with its nodes' addresses.
func startNode() (c *client.Client, stop func()) {
	node := exec.Command(buildServer(), "serve", "--node.data_dir", testkit.Value(os.MkdirTemp(scratch, "data")),
		"--peer.listen", "127.0.0.1:0", "--gossip.listen", "127.0.0.1:0")
	free := testkit.Value(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	free.Close()
	node.Args = append(node.Args, "--http.listen", address)
	if err := node.Start(); err != nil {
		log.Panic(err)
	}
	c = testkit.Value(client.New(client.Config{Endpoints: []string{address}}))
	stop = func() {
		c.Close()
		_ = node.Process.Kill() // It fails only if the node is gone.
		_ = node.Wait()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if _, err := c.Delete(ctx, "absent"); err != nil { // It succeeds once the node serves.
		stop()
		log.Panic(err)
	}
	return c, stop
}
