package service

import (
	"context"
	"testing"
)

func TestAPasswordThatGivesUpKeepsNoTurn(t *testing.T) {
	h := newHashers()
	h.cores.Size = 1
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	right := func() error { return nil }
	_, _ = h.run(t.Context(), "first", func() error {
		if ok, p := h.run(gone, "second", right); ok || p == nil || p.Code != Overloaded {
			t.Errorf("with no core to spare, a password got %v and %v", ok, p)
		}
		return nil
	})
	if ok, p := h.run(gone, "second", right); !ok {
		t.Errorf("with a core to spare, it got %v", p)
	}
}
