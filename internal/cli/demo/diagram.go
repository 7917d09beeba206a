package demo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

const (
	// filmLead is how long the nodes record before the freeze. It is short, since
	// busy nodes soon have all the events that they can keep.
	filmLead   = 300 * time.Millisecond
	filmLength = 3 * time.Second
	// eventsAround is how many events of each node are drawn before and after the
	// election: about two writes.
	eventsAround = 9
	// Acks and heartbeats would hide the rest.
	drawnKinds = "lock,update,election"
)

// A film is a recording of the failover under load. It spans the freeze and the
// resumption, since only a coordinator that lives can hand in its own part.
type film struct {
	node  *localcluster.Node
	began time.Time
	// done is closed once id or err is set.
	done chan struct{}
	id   string
	err  error
}

func startFilm(ctx context.Context, node *localcluster.Node) *film {
	f := &film{node: node, began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.id, f.err = node.Record(ctx, filmLength)
	}()
	time.Sleep(filmLead)
	return f
}

// develop waits for the end of the recording, and draws the election between the
// story's last two acts with a few writes on either side.
func (f *film) develop(ctx context.Context, story Story) ([]byte, error) {
	<-f.done
	if f.err != nil {
		return nil, f.err
	}
	resumed := story.Acts[len(story.Acts)-1].At.Sub(f.began)
	election, err := f.times(ctx, "election", resumed)
	if err != nil {
		return nil, err
	}
	// The frozen node may end its view at the very moment of the resumption.
	election = slices.DeleteFunc(election, func(at time.Duration) bool { return at > resumed-interlude/2 })
	if len(election) == 0 {
		return nil, errors.New("the recording missed the election; try again when the machine is less busy")
	}
	all, err := f.times(ctx, drawnKinds, resumed)
	if err != nil {
		return nil, err
	}
	around := eventsAround * len(story.Nodes)
	first := max(slices.Index(all, election[0])-around, 0)
	count := slices.Index(all, election[len(election)-1]) + around - first
	svg, err := f.draw(ctx, drawnKinds, all[first].String(), min(count, trace.MaxLimit))
	if err != nil {
		return nil, err
	}
	frozen := story.Acts[Freeze]
	return trace.Mount(fmt.Sprintf("The coordinator, node %d, freezes (strategy %s); writes pause for %v",
		frozen.Node, story.Strategy, frozen.Pause.Round(time.Millisecond)), svg)
}

// times returns those of the events of some kinds, at least up to until.
func (f *film) times(ctx context.Context, kinds string, until time.Duration) (times []time.Duration, err error) {
	for from := "0s"; from != "" && (times == nil || times[len(times)-1] < until); {
		svg, err := f.draw(ctx, kinds, from, trace.MaxLimit)
		if err != nil {
			return nil, err
		}
		page, err := trace.ReadDrawing(svg)
		if err != nil {
			return nil, err
		}
		times, from = append(times, page.Times()...), page.Next
	}
	return times, nil
}

func (f *film) draw(ctx context.Context, kinds, from string, limit int) ([]byte, error) {
	return f.node.Draw(ctx, f.id, url.Values{"kinds": {kinds}, "from": {from}, "limit": {strconv.Itoa(limit)}})
}
