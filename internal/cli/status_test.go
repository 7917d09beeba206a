package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
)

func TestStatusSpeaksOfTheClusterOfMostEndpoints(t *testing.T) {
	nodes := []sighting{
		{id: 3, status: client.Status{Node: 3, ClusterID: "b", Ready: true, Epoch: 9}},
		{id: 1, status: client.Status{Node: 1, ClusterID: "a", Ready: true, Epoch: 2}},
		{id: 2, status: client.Status{Node: 2, ClusterID: "a", Ready: true, Epoch: 2}},
	}
	markForeign(nodes, homeCluster(nodes))
	if d := diagnose(nodes); d.ClusterID != "a" || d.Healthy || d.Answers[0].State != "foreign" {
		t.Errorf("the diagnosis is %+v", d)
	}
}

func TestStatusSuggestsRemovalOnlyWithAMajority(t *testing.T) {
	for _, serving := range []bool{true, false} {
		advice := strings.Join(diagnose([]sighting{
			{id: 1, status: client.Status{Node: 1, Ready: serving}},
			{id: 2, err: errors.New("no answer")},
		}).Problems, "\n")
		if strings.Contains(advice, "member remove 2") != serving || strings.Contains(advice, "restore a backup") == serving {
			t.Errorf("with serving = %v, the advice is:\n%s", serving, advice)
		}
	}
}

func TestStatusNamesTheNodesWhoseTokensDiffer(t *testing.T) {
	node := func(id client.NodeID, tokens string) sighting {
		return sighting{id: id, status: client.Status{Node: id, Ready: true, TokensDigest: tokens}}
	}
	if d := diagnose([]sighting{node(1, "a"), node(2, "a")}); !d.Healthy {
		t.Errorf("with the same tokens: %q", d.Problems)
	}
	d := diagnose([]sighting{node(1, "a"), node(2, "b"), node(3, "a"), {id: 4, endpoint: "kv4:7001", err: client.ErrUnauthorized}})
	if said := strings.Join(d.Problems, "\n"); !strings.Contains(said, "nodes [1 3] and [2]") || !strings.Contains(said, "kv4:7001 refuses") {
		t.Errorf("with different tokens: %s", said)
	}
}

func TestStatusNamesALaggardAndItsReason(t *testing.T) {
	d := diagnose([]sighting{
		{id: 1, status: client.Status{Node: 1, Ready: true, Source: 2}},
		{id: 2, status: client.Status{Node: 2, Ready: true, Nodes: []client.NodeStatus{{ID: 1, Laggard: "slow_disk"}, {ID: 2}}}},
	})
	var table strings.Builder
	if err := d.print(&table); err != nil || !strings.Contains(table.String(), "follower (laggard: slow_disk)") || d.Answers[1].Laggard != "" {
		t.Errorf("got %v and:\n%s", err, &table)
	}
}

func TestStatusAsksNoNodeWhoseAddressIsForgotten(t *testing.T) {
	more, unheard := othersKnownTo([]sighting{{id: 1, endpoint: "kv1:7001", status: client.Status{Nodes: []client.NodeStatus{
		{ID: 1, Voter: true, HTTP: "kv1:7001"}, {ID: 2, Voter: true, HTTP: "kv2:7001"},
		{ID: 3, Voter: true}, {ID: 4, Follower: true}, {ID: 5, HTTP: "removed:7001"},
	}}}})
	if len(more) != 1 || more[0].endpoint != "kv2:7001" || len(unheard) != 2 || unheard[0].id != 3 || unheard[1].id != 4 {
		t.Errorf("it asks %+v, and calls %+v unheard", more, unheard)
	}
}
