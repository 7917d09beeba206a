package lockmgr

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
)

// BenchmarkTenure measures what all three members of a group compute for one
// uncontended critical section. The holder and the stripe change every time.
func BenchmarkTenure(b *testing.B) {
	const size = 3
	for _, name := range Names() {
		b.Run(name, func(b *testing.B) {
			var (
				logical clock.Lamport
				now     clock.Reading
				members [size]Strategy
				outs    [size]Effects
			)
			for r := range members {
				members[r] = named(b, name)(Group{
					Self: Rank(r), Size: size, Clock: &logical, MaxDelay: hop,
					Now: func() clock.Reading { return now },
				})
			}
			deliver := func() {
				for busy := true; busy; {
					busy = false
					for from := range outs {
						for _, send := range outs[from].Sends {
							members[send.To].Receive(Rank(from), send.Message, &outs[send.To])
							busy = true
						}
						outs[from].Sends = outs[from].Sends[:0]
					}
				}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				holder, out, s := members[i%size], &outs[i%size], Stripe(i%Stripes)
				holder.Acquire(s, out)
				deliver()
				if timed, ok := holder.(Timed); ok {
					now = now.Add(time.Second)
					timed.Wake(out)
				}
				if len(out.Grants) != 1 {
					b.Fatalf("granted %v, want stripe %d", out.Grants, s)
				}
				out.Grants = out.Grants[:0]
				holder.Release(s, out)
				deliver()
			}
		})
	}
}
