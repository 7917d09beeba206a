// Package lockmgr implements six classic algorithms for distributed mutual
// exclusion behind one interface, [Strategy].
//
// Keys hash to [Stripes] independent locks. Each member of a [Group] runs one
// instance of the same strategy, which covers all the stripes. The caller tells
// it what the member wants and what has arrived. It answers with [Effects]:
// messages to send, and stripes that the member now holds. A grant may come out
// of the very call that asks for it, or of any later one.
//
// The algorithms fall into three families. With N members, one critical section
// costs:
//
//	Ask for permission
//	  central              3 messages; none on the coordinator
//	  lamport              3(N-1)
//	  ricart-agrawala      2(N-1)
//	Hold a token
//	  token-ring           0 to N hops
//	  suzuki-kasami        N; none if the token is already here
//	Let time pass
//	  synchronized-clocks  2(N-1), and a wait of twice Group.MaxDelay
//
// All are free of deadlock and starvation, even if a member asks again the
// moment that it releases. All fall silent when nobody wants a stripe. A caller
// that needs several stripes at once avoids deadlock among them by acquiring
// them in ascending order.
//
// # What is left out
//
// There is no failure handling here: no timeout, retransmission or regeneration
// of tokens. As in the textbooks, members never die and links are reliable and
// first-in first-out. When that stops being true, the caller agrees on a new
// group and every member calls [New] again. Fresh instances have empty queues
// and new tokens, which answers a dead holder, a dead coordinator and a lost
// token alike. Messages of the old group must not reach them.
//
// A strategy starts no goroutine and reads only the clocks in its Group, so the
// same calls always have the same effects. It is not safe for concurrent use.
package lockmgr
