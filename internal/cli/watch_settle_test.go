package cli

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

func TestBurstsAreSettled(t *testing.T) {
	const beat = 300 * time.Millisecond
	for name, test := range map[string]struct {
		pauses []time.Duration
		want   []string
	}{
		"two bursts":    {[]time.Duration{0, beat, beat, 2 * time.Second}, []string{"1.6s: 3 k1=3 k0=2", "2.6s: 4 k0=4"}},
		"never at rest": {slices.Repeat([]time.Duration{beat}, 40), []string{"10.3s: 34 k1=33 k0=34", "12s: 40 k1=39 k0=40"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				watch := func(context.Context) events {
					return func(yield func(client.Event, error) bool) {
						for i, pause := range test.pauses {
							time.Sleep(pause)
							change := client.Change{Key: fmt.Sprint("k", (i+1)%2), Value: fmt.Append(nil, i+1)}
							yield(client.Event{Revision: client.Revision(i + 1), Changes: []client.Change{change}}, nil)
						}
						yield(client.Event{}, client.ErrHistoryGone)
					}
				}
				var got []string
				began := time.Now()
				for burst, err := range settled(t.Context(), time.Second, watch) {
					line := fmt.Sprintf("%v: %d", time.Since(began), burst.Revision)
					for _, c := range burst.Changes {
						line += fmt.Sprintf(" %s=%s", c.Key, c.Value)
					}
					if err != nil {
						line = err.Error()
					}
					got = append(got, line)
				}
				if want := slices.Concat(test.want, []string{client.ErrHistoryGone.Error()}); !slices.Equal(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		})
	}
}
