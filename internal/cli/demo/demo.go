// Package demo shows a cluster of real processes losing its coordinator three
// times, and no write.
//
// The script (demo.go) records what the nodes report as a Story (story.go), which
// is told as it unfolds (narrate.go) and ends in a verdict (verdict.go). The
// failover under load can also be drawn (diagram.go).
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// The bounds of Options.Nodes. With fewer, the loss of one is the loss of the majority.
const (
	MinNodes = 3
	MaxNodes = 9
)

const (
	// interlude lets writes run between acts, and the audience read.
	interlude = 700 * time.Millisecond
	// giveUpAfter bounds the whole demo, on a machine that is far too busy.
	giveUpAfter = 2 * time.Minute
)

// Options say which cluster to show.
type Options struct {
	// Binary is the path of the latchkey program.
	Binary   string
	Strategy string
	Nodes    int
	// Draw asks for Story.Diagram.
	Draw bool
}

// A stage is a running cluster and its clients.
type stage struct {
	cluster  *localcluster.Cluster
	clients  *clients
	narrator narrator
	story    Story
	draws    bool
	// epoch is that of the last view in the story.
	epoch uint64
}

// Run performs the demo and narrates it to out. It fails unless nothing was lost.
func Run(ctx context.Context, options Options, out io.Writer) (Story, error) {
	return perform(ctx, options, out, (*stage).loseCoordinator)
}

func perform(ctx context.Context, options Options, out io.Writer, script func(*stage, context.Context) error) (Story, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, giveUpAfter, fmt.Errorf("the demo gave up after %v", giveUpAfter))
	defer cancel()
	dir, err := os.MkdirTemp("", "latchkey-demo-")
	if err != nil {
		return Story{}, err
	}
	defer os.RemoveAll(dir)
	cluster, err := localcluster.Start(ctx, localcluster.Config{
		Binary: options.Binary, Dir: dir, Size: options.Nodes, Settings: localcluster.Settings{"lock.strategy": options.Strategy},
	})
	if err != nil {
		return Story{}, err
	}
	defer cluster.Close()

	s := &stage{cluster: cluster, narrator: narrator{out}, draws: options.Draw}
	view, err := localcluster.WaitView(ctx, cluster.Nodes...)
	if err != nil {
		return Story{}, err
	}
	s.epoch, s.story = view.Epoch, Story{Nodes: view.Members, Strategy: view.Strategy, Began: time.Now()}
	s.clients, err = startClients(ctx, cluster.Endpoints())
	if err != nil {
		return Story{}, err
	}
	defer s.clients.close()
	s.narrator.opening(cluster, view)

	if err := script(s, ctx); err != nil {
		return s.story, err
	}
	s.story.Verdict, err = s.judge(ctx)
	if err != nil {
		return s.story, err
	}
	s.narrator.verdict(s.story.Verdict)
	return s.story, s.story.Verdict.Err()
}

func (s *stage) loseCoordinator(ctx context.Context) error {
	all := s.cluster.Nodes
	coordinator := all[len(all)-1]
	others := s.cluster.Without(coordinator)
	signal := func(signal syscall.Signal) func() error { return func() error { return coordinator.Signal(signal) } }

	var failover *film
	for _, step := range []struct {
		action Action
		do     func() error
		// members are those of the view that must follow.
		members []*localcluster.Node
	}{
		{FreezeAtRest, signal(syscall.SIGSTOP), others},
		{Resume, signal(syscall.SIGCONT), all},
		{Freeze, signal(syscall.SIGSTOP), others},
		{Resume, signal(syscall.SIGCONT), all},
		{Kill, func() error { coordinator.Kill(); return nil }, others},
		{Restart, coordinator.Start, all},
	} {
		if err := s.letWritesRun(ctx); err != nil {
			return err
		}
		if s.draws && step.action == Freeze {
			failover = startFilm(ctx, others[0])
		}
		err := s.act(ctx, Act{Action: step.action, Node: coordinator.ID}, step.do, step.members)
		if err == nil && failover != nil && step.action == Resume {
			s.story.Diagram, err = failover.develop(ctx, s.story)
		}
		if err != nil {
			return err
		}
	}
	return s.letWritesRun(ctx)
}

func (s *stage) letWritesRun(ctx context.Context) error {
	return s.clients.waitAcknowledged(ctx, time.Now().Add(interlude))
}

// act does something to a node, and records what follows until members take
// writes again in a view of their own.
func (s *stage) act(ctx context.Context, act Act, do func() error, members []*localcluster.Node) error {
	act.At = time.Now()
	s.narrator.action(act, s.story.Began)
	s.clients.takeLongestPause()
	failOver := func() error {
		if err := do(); err != nil {
			return err
		}
		_, err := localcluster.WaitView(ctx, members...)
		return err
	}
	var err error
	if act.Action == FreezeAtRest {
		err = s.clients.rest(failOver)
	} else {
		err = failOver()
	}
	if err != nil {
		return err
	}
	if err := s.clients.waitAcknowledged(ctx, time.Now()); err != nil {
		return err
	}
	act.Pause, act.Acknowledged = s.clients.takeLongestPause()
	if act.Action == FreezeAtRest {
		act.Pause = 0
	}

	for _, n := range members {
		status, err := n.Status(ctx)
		if err != nil {
			return err
		}
		for _, e := range status.ElectionsAfter(s.epoch) {
			act.hear(n.ID, e)
		}
	}
	for _, e := range act.Elections {
		s.epoch = max(s.epoch, e.Epoch)
	}
	s.story.Acts = append(s.story.Acts, act)
	s.narrator.outcome(act)
	return nil
}
