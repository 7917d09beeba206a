package localcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Status is part of a node's answer to GET /v1/status. Asking for it, or for a
// digest, takes an API that needs no token.
type Status struct {
	ClusterID           string `json:"cluster_id"`
	Ready               bool
	Reason              string
	Problems            []string
	Epoch               uint64
	Coordinator, Source int
	Members, Roster     []int
	Strategy            string
	Revision            uint64
	Rules               int
	Digest              string
	// Elections has the latest ones, oldest first.
	Elections []Election
}

// An Election is one node's account of how it came into a view.
type Election struct {
	Epoch uint64
	// Cause is a label, and Detail tells it in words.
	Cause, Detail string
	Coordinator   int
	Members       []int
	At            time.Time
	// Messages counts, by kind, those that the node sent.
	Messages map[string]int
}

// ElectionsAfter returns the elections of views later than epoch.
func (s Status) ElectionsAfter(epoch uint64) []Election {
	return slices.DeleteFunc(slices.Clone(s.Elections), func(e Election) bool { return e.Epoch <= epoch })
}

// Status asks the node for its status.
func (n *Node) Status(ctx context.Context) (status Status, err error) {
	err = n.getJSON(ctx, "/v1/status", &status)
	return status, err
}

// Digest returns the hash of the node's data just after the update at revision.
func (n *Node) Digest(ctx context.Context, revision uint64) (string, error) {
	var answer struct{ Digest string }
	err := n.getJSON(ctx, fmt.Sprintf("/v1/digest?revision=%d", revision), &answer)
	return answer.Digest, err
}

func (n *Node) getJSON(ctx context.Context, path string, answer any) error {
	body, err := n.get(ctx, path)
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("node %d: %w", n.ID, err)
	}
	return nil
}

// SharedView returns the status of the first of the nodes, if they all serve in
// one view that has no other member and is led by the highest of them.
func SharedView(ctx context.Context, nodes ...*Node) (first Status, err error) {
	var ids []int
	for _, n := range nodes {
		ids = append(ids, n.ID)
	}
	slices.Sort(ids)
	for i, n := range nodes {
		s, err := n.Status(ctx)
		if i == 0 {
			first = s
		}
		switch {
		case err != nil:
			return first, err
		case !s.Ready:
			return first, fmt.Errorf("node %d is not ready: %s", n.ID, s.Reason)
		case !slices.Equal(s.Members, ids) || s.Coordinator != slices.Max(ids) || s.Epoch != first.Epoch:
			return first, fmt.Errorf("node %d is in view %d of %v, led by node %d, and not in one view of %v",
				n.ID, s.Epoch, s.Members, s.Coordinator, ids)
		}
	}
	return first, nil
}

// WaitView waits for SharedView to succeed.
func WaitView(ctx context.Context, nodes ...*Node) (view Status, err error) {
	err = Poll(ctx, nodes, func() (err error) {
		view, err = SharedView(ctx, nodes...)
		return err
	})
	return view, err
}

// Without returns the cluster's nodes but one.
func (c *Cluster) Without(absent *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == absent })
}
