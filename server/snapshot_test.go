package server

import (
	"testing"
	"time"
)

func TestOnlyContentThatHasStoodIsApplied(t *testing.T) {
	var s settler
	for _, poll := range []struct {
		ms      int64
		content string
		want    bool
	}{
		{0, "half", false}, {499, "half", false}, {500, "whole", false}, {999, "whole", false},
		{1000, "whole", true}, {9000, "whole", false}, {9100, "half", false}, {9200, "whole", false}, {9700, "whole", true},
	} {
		if got := s.settled(snapshot{"c.yaml": {content: poll.content}}, time.UnixMilli(poll.ms)); got != poll.want {
			t.Fatalf("%+v: got %v", poll, got)
		}
	}
}
