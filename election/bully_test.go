package election

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A soloist is node 1 of three. It runs a bully alone, and notes what it sends.
type soloist struct {
	bully
	now  cluster.Instant
	sent []string
}

func (s *soloist) rivals() (ids, bool) { return ids{2, 3}, true }
func (s *soloist) sendElection(to cluster.NodeID) {
	s.sent = append(s.sent, fmt.Sprint("ELECTION ", to))
}
func (s *soloist) sendAnswer(to cluster.NodeID) { s.sent = append(s.sent, fmt.Sprint("ANSWER ", to)) }

func (s *soloist) sendCoordinator() {
	s.sent = append(s.sent, "COORDINATOR")
	s.onCoordinator()
}

func TestWhatACandidateDoesNext(t *testing.T) {
	wins, again := []string{"COORDINATOR"}, []string{"ELECTION 2", "ELECTION 3"}
	answer := func(from cluster.NodeID, ok bool) func(*soloist) {
		return func(s *soloist) { s.onAnswer(from, ok, s.now) }
	}
	wait := func(d time.Duration) func(*soloist) { return func(s *soloist) { s.now = s.now.Add(d) } }
	crash := func(s *soloist) { s.onCrash(3, s.now) }
	accept := (*soloist).onCoordinator
	end := func(wasActive bool) func(*soloist) { return func(s *soloist) { s.onViewEnded(wasActive, s.now) } }
	type story = []func(*soloist)
	for name, test := range map[string]struct {
		story story
		want  []string
	}{
		"an answer may still come":      {story{answer(2, false), wait(answerTimeout - 1)}, nil},
		"none answers":                  {story{wait(answerTimeout)}, wins},
		"one declines and one crashes":  {story{answer(2, false), crash}, wins},
		"an unasked node answers":       {story{answer(4, true), wait(answerTimeout)}, wins},
		"one takes over":                {story{answer(3, true), wait(coordinatorTimeout - 1)}, nil},
		"it then sends no COORDINATOR":  {story{answer(3, true), wait(2 * coordinatorTimeout)}, again},
		"it then crashes":               {story{answer(3, true), crash}, again},
		"another then crashes":          {story{answer(2, true), crash}, nil},
		"a COORDINATOR is accepted":     {story{accept, wait(ages)}, nil},
		"its view ends":                 {story{accept, end(true)}, again},
		"its proposal has just failed":  {story{accept, end(false)}, nil},
		"its proposal failed some time": {story{accept, end(false), wait(2 * retryDelay)}, again},
	} {
		t.Run(name, func(t *testing.T) {
			s := new(soloist)
			s.bully = bully{node: s, rand: rand.New(rand.NewPCG(1, 0))}
			s.step(s.now)
			s.sent = nil
			for _, happen := range test.story {
				happen(s)
				s.step(s.now)
			}
			if !slices.Equal(s.sent, test.want) {
				t.Errorf("it sent %q, want %q", s.sent, test.want)
			}
		})
	}
}
