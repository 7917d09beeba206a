// Command bench measures Latchkey, alone and beside etcd and NATS. It needs Linux.
//
//	go -C bench run . [FLAGS] [SUITE...]
//	go -C bench run . table
//	go -C bench run . table -keys 10000 -workloads list,txn -systems latchkey-go,etcd
//	go -C bench run . peers -json /tmp/peers.json -chart /tmp/peers.svg
//	go -C bench run . peers -systems latchkey-go -workloads put -rounds 1 -profile /tmp/profiles
//	go -C bench run . kubernetes -workloads fleet -duration 3m
//	go -C bench run . kubernetes -workloads pods -duration 20s
//	go -C bench run . large -duration 1m
//	go -C bench run . tenants -duration 20s -warmup 5s
//
// With -h it lists the suites, their workloads and the flags. Tables go to standard
// output as Markdown, and progress to standard error. The exit status is 1 if a
// call or a check failed.
//
// # Method
//
// The command builds latchkey from the checkout, as a release is built, and runs
// each node as a process on loopback. Every system acknowledges a write only when
// it is on disk, and all use the same disk. The load generator shares the
// processors with the nodes, so a client library's cost lowers its system's rate.
//
// Callers run in a closed loop: each makes its next call when its last has ended.
// So the latencies are those of a fixed number of callers, not of a fixed rate of
// arrivals. Each node has one client, and callers are spread evenly over them. A
// lone caller takes the nodes in turn. After a warm-up, the calls that end within
// the window count.
//
// Systems that are compared run side by side and take turns, in an order that
// rotates each round. Rates, latencies and processor times are medians over the
// rounds. Memory is the most that any one node held, sampled every 50 ms.
//
// In kubernetes and large, each system runs alone instead. The bytes that reach the disk
// are those of the whole device, so nothing else may write to it meanwhile.
//
// Every value read is compared with what was written. After the writes, each
// caller's last one is read through another node. A counter must equal its
// acknowledged increments, and a lock's fencing tokens must rise. One failed call
// or check voids the whole measurement.
//
// # Profiles
//
// With -profile, each measurement of Latchkey leaves a CPU profile of node 1 and
// one of the load generator. A build overlay adds the hook to the node, so the
// shipped binary has none. To try profile-guided optimization, which the next build
// then picks up:
//
//	go tool pprof -proto /tmp/profiles/*.node.pprof > cmd/latchkey/default.pgo
package main
