// Package archive keeps a copy of a cluster's updates in a [place.Place], and rebuilds the
// store of any revision from it.
//
// # Objects
//
// Each cluster has a folder that is named by its id. In that lie full backups, and batches,
// each of which has all the updates of a range of revisions:
//
//	CLUSTER/full/LAST-AFTER-TIME-RANDOM.zst.age
//	CLUSTER/updates/LAST-AFTER-TIME-RANDOM.zst.age
//
// An object is written once. Its name says all that the shipper needs to know, since that
// cannot read what it has written. There is no index, and so nothing to keep in step.
//
// # Why shippers need no lock
//
// All nodes apply the same updates in the same order. So batches of two shippers agree where
// they overlap, and a reader skips what it has applied already. A shipper begins where the
// names say that the archive ends, and sends one batch after the other, which leaves no hole.
//
// # The parts
//
// [Catalog] and tip make every decision, from names alone, and do no I/O. [Shipper] and
// [Reader] carry those out.
package archive
