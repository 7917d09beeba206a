package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
)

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
