package lockmgr

import (
	"fmt"
	"slices"
	"time"
)

// rules gives, for each strategy, what a history must show beyond safety and
// progress: the order of its grants and the number of its messages.
var rules = map[string]struct{ order, cost func(*network) error }{
	"central":             {arrivalOrder, centralCost},
	"lamport":             {stampOrder, costPerPeer(3)},
	"token-ring":          {ringOrder, ringCost},
	"ricart-agrawala":     {stampOrder, costPerPeer(2)},
	"suzuki-kasami":       {tokenQueueOrder, suzukiKasamiCost},
	"synchronized-clocks": {stampOrder, costPerPeer(2)},
}

// An interest is what one member has in one stripe.
type interest struct {
	who    Rank
	stripe Stripe
}

func (e event) interest() interest { return interest{e.who, e.Stripe} }

func (e event) is(a action, k Kind) bool { return e.action == a && e.Kind == k }

func outOfOrder(e event, why string) error {
	return fmt.Errorf("member %d, stripe %d, at %v: %s", e.who, e.Stripe, e.at, why)
}

func arrivalOrder(n *network) error {
	arrivals := map[Stripe][]Rank{}
	for _, e := range n.history {
		switch {
		case e.is(received, KindRequest):
			arrivals[e.Stripe] = append(arrivals[e.Stripe], e.peer)
		case e.action == asked && int(e.who) == len(n.members)-1:
			arrivals[e.Stripe] = append(arrivals[e.Stripe], e.who)
		case e.action == entered:
			if queue := arrivals[e.Stripe]; len(queue) == 0 || queue[0] != e.who {
				return outOfOrder(e, fmt.Sprintf("entered, but requests arrived from %d", queue))
			}
			arrivals[e.Stripe] = arrivals[e.Stripe][1:]
		}
	}
	return nil
}

// stampOrder serves both clocks, since a request sets either Time or At.
func stampOrder(n *network) error {
	requests, last := map[interest][]int64{}, map[Stripe][]int64{}
	for _, e := range n.history {
		switch {
		case e.is(sent, KindRequest):
			requests[e.interest()] = []int64{int64(e.Time), int64(e.At), int64(e.who)}
		case e.action == entered && len(n.members) > 1:
			request := requests[e.interest()]
			if slices.Compare(request, last[e.Stripe]) <= 0 {
				return outOfOrder(e, fmt.Sprint("entered with stamp ", request, " after ", last[e.Stripe]))
			}
			last[e.Stripe] = request
		}
	}
	return nil
}

// ringOrder checks that a token passes nobody who was waiting at its release.
func ringOrder(n *network) error {
	size := len(n.members)
	waitingSince, lastExit := map[interest]time.Duration{}, map[Stripe]event{}
	for _, e := range n.history {
		switch e.action {
		case asked:
			waitingSince[e.interest()] = e.at
		case left:
			lastExit[e.Stripe] = e
		case entered:
			delete(waitingSince, e.interest())
			exit, ok := lastExit[e.Stripe]
			for r := (int(exit.who) + 1) % size; ok && r != int(e.who); r = (r + 1) % size {
				if since, waiting := waitingSince[interest{Rank(r), e.Stripe}]; waiting && since < exit.at {
					return outOfOrder(e, fmt.Sprint("entered, but the token skipped member ", r))
				}
			}
		default:
		}
	}
	return nil
}

// tokenQueueOrder checks that a token follows its queue, which grows only at
// the end and takes in every waiting member that its holder has heard from.
func tokenQueueOrder(n *network) error {
	queues, heardBy := map[Stripe][]Rank{}, map[interest][]Rank{}
	requests, waiting := map[interest]uint64{}, map[interest]bool{}
	for _, e := range n.history {
		theirs := interest{e.peer, e.Stripe}
		switch {
		case e.is(sent, KindRequest):
			requests[e.interest()], waiting[e.interest()] = e.Number, true
		case e.is(received, KindRequest) && waiting[theirs] && requests[theirs] == e.Number:
			heardBy[theirs] = append(heardBy[theirs], e.who)
		case e.action == entered:
			delete(waiting, e.interest())
			delete(heardBy, e.interest())
		case e.is(sent, KindToken):
			before, after := queues[e.Stripe], append([]Rank{e.peer}, e.Token.Queue...)
			if len(after) < len(before) || !slices.Equal(after[:len(before)], before) {
				return outOfOrder(e, fmt.Sprintf("turned the queue %d into %d", before, after))
			}
			for r := range Rank(len(n.members)) {
				if slices.Contains(heardBy[interest{r, e.Stripe}], e.who) && !slices.Contains(after, r) {
					return outOfOrder(e, fmt.Sprint("did not queue member ", r))
				}
			}
			queues[e.Stripe] = e.Token.Queue
		}
	}
	return nil
}

func wantMessages(n *network, want int) error {
	if got := n.messages(); got != want {
		return fmt.Errorf("%d critical sections took %d messages, want %d", n.sections(), got, want)
	}
	return nil
}

func costPerPeer(messages int) func(*network) error {
	return func(n *network) error { return wantMessages(n, messages*(len(n.members)-1)*n.sections()) }
}

func centralCost(n *network) error {
	remote := n.count(func(e event) bool { return e.action == entered && int(e.who) != len(n.members)-1 })
	return wantMessages(n, 3*remote)
}

// suzukiKasamiCost expects N messages for each change of holder, and no others.
func suzukiKasamiCost(n *network) error {
	size, moves := len(n.members), 0
	lastHolder := map[Stripe]Rank{}
	for _, e := range n.history {
		if e.action != entered {
			continue
		}
		last, ok := lastHolder[e.Stripe]
		if !ok {
			last = Rank(size - 1)
		}
		if last != e.who {
			moves++
		}
		lastHolder[e.Stripe] = e.who
	}
	return wantMessages(n, size*moves)
}

// ringCost checks that a token makes at most N hops between request and entry,
// that all tokens share one message, and that no member sends two WANTs between
// visits of the convoy.
func ringCost(n *network) error {
	size, inFlight := len(n.members), 0
	hops, called := map[interest]int{}, map[Rank]bool{}
	for _, e := range n.history {
		switch {
		case e.action == asked:
			hops[e.interest()] = 0
		case e.action == entered:
			if hops[e.interest()] > size {
				return outOfOrder(e, fmt.Sprint("entered after ", hops[e.interest()], " hops"))
			}
			delete(hops, e.interest())
		case e.is(sent, KindWant):
			if called[e.who] {
				return outOfOrder(e, "sent a second WANT")
			}
			called[e.who] = true
		case e.is(sent, KindConvoy):
			inFlight++
			if inFlight > 1 || int(e.peer) != (int(e.who)+1)%size {
				return outOfOrder(e, "sent a second convoy, or sent it off the ring")
			}
		case e.is(received, KindConvoy):
			inFlight, called[e.who] = inFlight-1, false
			for c := range hops {
				if _, missing := slices.BinarySearch(e.Convoy.Missing, c.stripe); !missing {
					hops[c]++
				}
			}
		}
	}
	return nil
}
