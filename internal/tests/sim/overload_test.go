package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
)

var largestValue = strings.Repeat("v", command.MaxValueBytes)

// expectToPass queues bulky writes on slow disks, and then a small one.
func (s script) expectToPass(bulky func(i int) command.Write, small command.Write) {
	for _, m := range s.machines {
		m.disk.slowBy = 20 * time.Millisecond
	}
	var queue []*reply
	for i := range 16 {
		queue = append(queue, s.send(1, bulky(i)))
	}
	s.runFor(10 * time.Millisecond)
	s.expectViewChanges(0, func() {
		s.do(1, small)
		if ahead := slices.IndexFunc(queue, func(r *reply) bool { return !r.came }); ahead < 0 || ahead > 2 {
			s.failf("the small write waited for the bulky ones")
		}
		for _, r := range queue {
			s.must(s.await(r).err)
		}
	})
}

func TestASmallWritePassesAQueueOfBulkyOnes(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.expectToPass(func(i int) command.Write {
			return command.Write{Command: put(fmt.Sprint("bulk/", i), largestValue)}
		}, increment("n"))
	})
}

func TestARenewalPassesTheBulkyWritesThatItsLockFences(t *testing.T) {
	play(t, 3, "central", func(s script) {
		token := s.do(1, command.Write{Command: &command.Acquire{Name: "l", TTL: time.Minute}}).Holder.Token
		s.expectToPass(func(i int) command.Write {
			return command.Write{Command: put(fmt.Sprint("bulk/", i), largestValue), Fence: command.Fence{Lock: "l", Token: token}}
		}, command.Write{Command: &command.Renew{Name: "l", Token: token}})
	})
}

func TestAKeyedReadOfALargeValueIsBulky(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.do(1, command.Write{Command: put("large", largestValue)})
		s.expectToPass(func(i int) command.Write {
			get := &command.Txn{Then: []command.Op{{Kind: command.Get, Key: "large"}}}
			return command.Write{Command: get}.WithKey(fmt.Sprint(i))
		}, increment("n"))
	})
}

func TestABulkyWriteIsChargedForWhatItReadsToo(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.do(1, command.Write{Command: put("large", largestValue)})
		s.expectToPass(func(i int) command.Write {
			ops := []command.Op{{Kind: command.Get, Key: "large"}, put(fmt.Sprint("bulk/", i), largestValue[:9<<10]).Op}
			return command.Write{Command: &command.Txn{Then: ops}}.WithKey(fmt.Sprint(i))
		}, increment("n"))
	})
}

func TestABulkyPutPassesTransactionsThatGatherStripes(t *testing.T) {
	play(t, 3, "synchronized-clocks", func(s script) {
		var queue []*reply
		for i := range 3 {
			txn := gathering()
			for j := range 128 {
				txn.Then = append(txn.Then, put(fmt.Sprint(i, "/", j), largestValue[:8<<10]).Op)
			}
			queue = append(queue, s.send(1, command.Write{Command: txn}))
		}
		s.runFor(10 * time.Millisecond)
		s.do(1, command.Write{Command: put("other", largestValue[:9<<10])})
		s.expect("the put has passed the queue", 0, func() bool { return !queue[1].came })
	})
}

func TestBulkyWritesSlowDownButGoOnWhileAFlushIsBehind(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).disk.flushTime = 4 * time.Second
		for i := range 4 {
			s.do(1, command.Write{Command: put(fmt.Sprint("bulk/", i), largestValue)})
		}
		s.runFor(50 * time.Millisecond)
		bulky := s.send(1, command.Write{Command: put("late", largestValue[:16<<10])})
		s.do(1, increment("n"))
		s.runFor(500 * time.Millisecond)
		if bulky.came {
			s.failf("the bulky write did not wait")
		}
		s.expect("the bulky write's turn", time.Second, func() bool { return bulky.came })
		s.must(bulky.err)
	})
}
