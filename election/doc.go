// Package election agrees on views. A view is a set of members, a majority of
// the roster, between which no message is lost. Every failure ends the view,
// and this package then forms the next one, so that the layers above never
// deal with a failure themselves.
//
// # Who proposes
//
// Nodes exchange heartbeats, and share whom they have heard. A node without a
// view runs the bully algorithm: it sends ELECTION to the higher ids, and
// stands only if none takes over. It then proposes the largest fully linked set
// of itself and lower ids. The bully algorithm only keeps rivals rare. Safety
// does not depend on it.
//
// # How a proposal becomes a view
//
//  1. Promise. Every proposed member durably leaves all lower epochs, and
//     reports what it has applied, what it has logged, and the leases that it
//     has granted.
//  2. Adopt. The coordinator takes the longest applied history, and after it
//     the updates logged by the members that installed a view most recently.
//     Whatever any node has applied was on the disks of a majority, so it is
//     among them.
//  3. Install. Every member makes that history durable in one step.
//  4. Activate. Once all have, and no outsider can still hold a read lease, the
//     view serves.
//
// # How the roster changes
//
// A change passes through a joint view, in which a majority means one of the
// old roster and one of the new. Only a node that was active in it may propose
// the new roster alone.
//
// An [Elector] is a pure state machine. It starts no goroutine, reads no clock,
// and acts only through its [Host]. It leaves the judging of peers to package
// health, and the arithmetic of leases to package lease.
package election
