package cli

import (
	"context"
	"iter"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

// maxSettles is how many times --settle a burst may last, so that a key which never rests is still heard of.
const maxSettles = 10

type events = iter.Seq2[client.Event, error]

// settled yields one event for each burst of a watch. A burst ends once nothing has come for
// the quiet time. While one is being handled, the watch waits.
func settled(ctx context.Context, quiet time.Duration, watch func(context.Context) events) events {
	return func(yield func(client.Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		arrivals := make(chan client.Event)
		var failure error // It is set before arrivals is closed.
		go func() {
			defer close(arrivals)
			for event, err := range watch(ctx) {
				if failure = err; err != nil {
					return
				}
				select {
				case arrivals <- event:
				case <-ctx.Done():
					return
				}
			}
		}()
		for first := range arrivals {
			if burst := gather(first, arrivals, quiet); ctx.Err() != nil || !yield(burst, nil) {
				return
			}
		}
		if failure != nil {
			yield(client.Event{}, failure)
		}
	}
}

// gather returns the last revision of a burst, with the last change to each of its keys.
func gather(event client.Event, arrivals <-chan client.Event, quiet time.Duration) (burst client.Event) {
	places, limit := map[string]int{}, time.After(maxSettles*quiet)
	for more := true; more; {
		burst.Revision = event.Revision
		for _, change := range event.Changes {
			if place, seen := places[change.Key]; seen {
				burst.Changes[place] = change
			} else {
				places[change.Key], burst.Changes = len(burst.Changes), append(burst.Changes, change)
			}
		}
		select {
		case event, more = <-arrivals:
		case <-time.After(quiet):
			more = false
		case <-limit:
			more = false
		}
	}
	return burst
}
