package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

// surveyTimeout is how long a node has to give its status, unless --timeout is set.
const surveyTimeout = 2 * time.Second

var errUnheard = errors.New("the others do not hear from it")

// errAnswers stands for a node at whose address another one answers.
func errAnswers(other client.NodeID) error {
	return fmt.Errorf("node %d answers at its address; give each node an http.advertise of its own", other)
}

// A sighting is what came of asking one node for its status.
type sighting struct {
	// id is zero for an endpoint that did not answer and that no node knows.
	id       client.NodeID
	endpoint string
	status   client.Status
	err      error
	// foreign is set if a node of another cluster answered.
	foreign bool
}

// survey asks every endpoint for its status, and then every other node that they
// know of in their cluster. The result is in the order of the ids. It fails if
// nobody answers.
func (r *remote) survey() ([]sighting, error) {
	var given []sighting
	for _, endpoint := range r.config().Endpoints {
		given = append(given, sighting{endpoint: endpoint})
	}
	r.ask(given)
	var answered, silent []sighting
	var failures []error
	for _, s := range given {
		if s.err != nil && !slices.ContainsFunc(silent, s.sameHost) {
			silent, failures = append(silent, s), append(failures, s.err)
		} else if s.err == nil && !slices.ContainsFunc(answered, s.sameNode) {
			answered = append(answered, s)
		}
	}
	if len(answered) == 0 {
		return nil, errors.Join(failures...)
	}
	home := homeCluster(answered)
	markForeign(answered, home)
	all := slices.Concat(answered, silent)
	more, unheard := othersKnownTo(all)
	meant := slices.Clone(more)
	r.ask(more)
	markForeign(more, home)
	for i, s := range more {
		if s.err == nil && !s.foreign && s.id != meant[i].id {
			more[i] = sighting{id: meant[i].id, endpoint: s.endpoint, err: errAnswers(s.id)}
		}
	}
	all = mergeSightings(all, slices.Concat(more, unheard))
	slices.SortStableFunc(all, func(a, b sighting) int { return cmp.Compare(a.id, b.id) })
	return all, r.Context().Err()
}

// othersKnownTo lists the further nodes that those who answered know of: the ones that can
// be asked, and the ones whose address is forgotten. It also names the silent endpoints
// whose address they know.
func othersKnownTo(all []sighting) (more, unheard []sighting) {
	for _, s := range all {
		if s.err != nil || s.foreign {
			continue
		}
		scheme, _ := splitEndpoint(s.endpoint)
		for _, n := range s.status.Nodes {
			failed := slices.IndexFunc(all, func(s sighting) bool { return s.id == 0 && s.host() == n.HTTP })
			switch {
			case slices.ContainsFunc(slices.Concat(all, more, unheard), func(s sighting) bool { return s.id == n.ID && !s.foreign }):
			case failed >= 0:
				all[failed].id = n.ID
			case !n.Voter && !n.Linked && !n.Follower: // It has been removed, or has left.
			case n.HTTP == "":
				unheard = append(unheard, sighting{id: n.ID, err: errUnheard})
			default:
				more = append(more, sighting{id: n.ID, endpoint: scheme + n.HTTP})
			}
		}
	}
	return more, unheard
}

// homeCluster returns the cluster that most of the nodes belong to, or of those
// that tie, the first. It is empty if none has a cluster.
func homeCluster(nodes []sighting) (home string) {
	count := map[string]int{}
	for _, s := range nodes {
		if id := s.status.ClusterID; id != "" {
			count[id]++
		}
	}
	for _, s := range nodes {
		if id := s.status.ClusterID; count[id] > count[home] {
			home = id
		}
	}
	return home
}

func markForeign(nodes []sighting, home string) {
	for i, s := range nodes {
		nodes[i].foreign = home != "" && s.status.ClusterID != "" && s.status.ClusterID != home
	}
}

// mergeSightings joins the given endpoints with the nodes learnt from them, so that
// no node counts twice. Gossip forgets a failed node's address, and one address has
// many spellings, so a nameless endpoint may be any learnt node that has failed. It
// then becomes a remark on those nodes.
func mergeSightings(given, learnt []sighting) []sighting {
	var nameless []string
	for _, s := range given {
		if s.id == 0 {
			nameless = append(nameless, s.host())
		}
	}
	for i, s := range learnt {
		if s.err != nil && nameless != nil {
			learnt[i].err = fmt.Errorf("%w; it may be at %s, where nothing answers", s.err, strings.Join(nameless, " or "))
			given = slices.DeleteFunc(given, func(s sighting) bool { return s.id == 0 })
		}
	}
	return slices.Concat(given, learnt)
}

func (s sighting) host() string {
	_, host := splitEndpoint(s.endpoint)
	return host
}

func (s sighting) sameHost(other sighting) bool { return s.host() == other.host() }

func (s sighting) sameNode(other sighting) bool {
	return s.id == other.id && s.status.ClusterID == other.status.ClusterID
}

func (r *remote) ask(nodes []sighting) {
	timeout := surveyTimeout
	if r.Flags().Changed("timeout") {
		timeout = r.timeout
	}
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() {
			s := &nodes[i]
			s.err = r.withNode(s.endpoint, timeout, func(c *client.Client) (err error) {
				s.status, err = c.Status(r.Context())
				return err
			})
			s.id = cmp.Or(s.status.Node, s.id)
		})
	}
	asking.Wait()
}

// withNode calls use with a client that never moves to another node.
func (r *remote) withNode(endpoint string, timeout time.Duration, use func(*client.Client) error) error {
	config := r.config()
	config.Endpoints, config.Timeout = []string{endpoint}, timeout
	c, err := client.New(config)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

// splitEndpoint returns the scheme with its "://", if there is one, and the rest.
func splitEndpoint(endpoint string) (scheme, host string) {
	if scheme, host, found := strings.Cut(endpoint, "://"); found {
		return scheme + "://", strings.TrimRight(host, "/")
	}
	return "", endpoint
}

// reasonOf returns an error's text for use within a line.
func reasonOf(err error) string {
	return printable(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "latchkey: "), "not served: "))
}
