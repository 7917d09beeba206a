package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
)

func TestASmallWritePassesAQueueOfBulkyOnes(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, m := range s.machines {
			m.disk.slowBy = 20 * time.Millisecond
		}
		value := strings.Repeat("v", command.MaxValueBytes)
		var bulky []*reply
		for i := range 16 {
			bulky = append(bulky, s.send(1, command.Write{Command: put(fmt.Sprint("bulk/", i), value)}))
		}
		s.runFor(10 * time.Millisecond)
		s.expectViewChanges(0, func() {
			s.do(1, increment("n"))
			if ahead := slices.IndexFunc(bulky, func(r *reply) bool { return !r.came }); ahead < 0 || ahead > 2 {
				s.failf("the small write waited for the bulky ones")
			}
			for _, r := range bulky {
				s.must(s.await(r).err)
			}
		})
	})
}
