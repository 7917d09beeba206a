// Package wal is a node's write-ahead log: numbered, opaque batches, each made
// durable by one fdatasync.
//
// # Files
//
// Batches lie in segments, 0000000000000001.wal and so on. A segment is filled
// with zeros, or renamed from a trimmed one, in the background before it is
// needed, so an append changes no file metadata. Only a batch that is larger
// than a whole segment makes its file grow.
//
// The manifest holds the format's version, the range of segments that must
// exist and the range of batches that must be readable. It fits in one sector
// and is overwritten in place, so a log can be trimmed on a full disk.
//
// # Torn or damaged
//
// The disk is assumed to write each 512-byte sector entirely or not at all.
// Every sector of a record bears a mark and its own checksum. After a torn write
// each is either intact or as it was before, so one that is nearly intact is damage.
//
// A record is written only once the one before it is durable. So one that lacks
// whole sectors is a torn tail only if no later record exists and the manifest
// does not vouch for it, which after Close it does for all.
//
// The mark is made of the log's random salt and the segment's number. Leftovers
// in a recycled segment bear another mark, and users, who never see the salt,
// cannot forge one in a value.
package wal
