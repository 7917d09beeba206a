package limittest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/server"
)

var (
	first  = flag.Uint64("first", 1, "the first of the seeds")
	seeds  = flag.Uint64("seeds", 1, "how many seeds to run")
	prompt = flag.Duration("prompt", 5*time.Second, "how long a small write and its read may take beside any request")
)

const (
	voters = 3
	// patience is for a request at a limit, and for a start.
	patience = 30 * time.Second
)

// A scene is what one user does. Unless it is heavy, it is within every limit, and must not be refused as too large.
type scene struct {
	name  string
	heavy bool
	play  func(*user)
}

func TestLegalRequestsLeaveTheClusterServing(t *testing.T) {
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { playSeed(t, seed) })
	}
}

func playSeed(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	cluster, conns := startCluster(t, lockmgr.Names()[(seed-1)%uint64(len(lockmgr.Names()))])
	urls := cluster.Endpoints()
	stage := func(scenes ...scene) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var names []string
		var playing sync.WaitGroup
		users, began := make([]*user, len(scenes)), time.Now()
		for i, s := range scenes {
			node := random.IntN(len(urls))
			users[i] = &user{Rand: rand.New(rand.NewPCG(seed, random.Uint64())), ctx: ctx, url: urls[node], conn: conns[node], heavy: s.heavy}
			names = append(names, fmt.Sprintf("%s on node %d", s.name, node+1))
			playing.Go(func() {
				s.play(users[i])
				t.Logf("%s, on node %d, took %v: %d done; refused: %v", s.name, node+1, time.Since(began).Round(time.Millisecond), users[i].done, users[i].refusals)
			})
		}
		go func() { playing.Wait(); cancel() }()
		slowest, err := servesUntil(ctx.Done(), urls, *prompt)
		playing.Wait()
		t.Logf("the slowest probe took %v", slowest.Round(time.Millisecond))
		for _, u := range users {
			err = errors.Join(err, u.fault)
		}
		if err == nil {
			err = agree(urls)
		}
		if err != nil {
			t.Fatalf("%s: %v\nrepeat with -first %d", strings.Join(names, ", beside "), err, seed)
		}
	}

	stage(scene{name: "the data", play: fill})
	scenes := slices.Concat(nativeScenes, etcdScenes)
	random.Shuffle(len(scenes), func(i, j int) { scenes[i], scenes[j] = scenes[j], scenes[i] })
	for pair := range slices.Chunk(scenes, 2) {
		stage(pair...)
	}

	// What has been logged must also replay.
	for i := range urls {
		cluster.Stop(i)
	}
	for i := range urls {
		cluster.Restart(i)
	}
	awaitService(t, urls)
	stage()
}

// startCluster starts the voters and a follower, and connects to each one's port for etcd's API.
func startCluster(t *testing.T, strategy string) (cluster *testcluster.Cluster, conns []*grpc.ClientConn) {
	cluster = testcluster.Start(t, voters, func(c *server.Config) {
		if c.Node.ID > voters {
			c.Node.Role = "follower"
		}
		c.Lock.Strategy, c.Etcd.Listen = strategy, testcluster.FreeAddr(t)
		conn, err := grpc.NewClient(c.Etcd.Listen, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		conns = append(conns, conn)
	})
	cluster.Add()
	awaitService(t, cluster.Endpoints())
	return cluster, conns
}

func awaitService(t *testing.T, urls []string) {
	t.Helper()
	if _, err := serves(urls, patience); err != nil {
		t.Fatal(err)
	}
}
