package system

import (
	"context"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/client"
)

// Stale is the cluster as readers with consistency=stale see it: over plain HTTP, and through the Go client.
func (l *Latchkey) Stale() (overHTTP, overGo load.Target) {
	overHTTP, overGo = l.OverHTTP(), l.OverGo()
	for i := range l.HTTP {
		overHTTP.Conns[i], overGo.Conns[i] = staleHTTP{l.HTTP[i]}, staleGo{l.Go[i]}
	}
	return overHTTP, overGo
}

type staleHTTP struct{ *HTTP }

func (s staleHTTP) Get(ctx context.Context, key string) ([]byte, error) {
	return s.HTTP.Get(ctx, key+"?consistency=stale")
}

type staleGo struct{ GoClient }

func (s staleGo) Get(ctx context.Context, key string) ([]byte, error) {
	item, err := s.client.Get(ctx, key, client.WithConsistency(client.Stale))
	return item.Value, err
}
