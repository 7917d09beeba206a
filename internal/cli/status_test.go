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
