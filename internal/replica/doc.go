// Package replica is one node's whole protocol, as a state machine.
// Messages, requests and disk completions go in; messages, disk requests and
// answers come out through a [Host]. Its only other contact with the world is
// to read the store. A node's event loop and the simulator drive the same code.
// docs/internals/protocol.md gives the rules and their reasons.
//
// # A write
//
//  1. It waits for room (package admit), and locks its stripes (tenure.go).
//  2. Once the updates that it could conflict with are applied, it is decided,
//     stamped with the Lamport clock and sent to every member (session.go).
//  3. Each member logs it (package durable), and applies it once it has the
//     lowest stamp and is stable (package order).
//  4. Its origin answers, and releases the stripes (write.go).
//
// An update names the revisions that it read, and is void everywhere if they no
// longer hold. So a lock strategy that fails costs a retry, and never data.
//
// # A read
//
// Whatever any node has applied, every member has received. So a member need
// only wait for what it has received, and show that it still was a member after
// the read arrived (read.go). Usually neither takes the event loop (gate.go).
//
// # A failure
//
// Nothing above handles one. Package election ends the view and forms another,
// and the requests in flight start again in that (inside.go).
package replica
