package kv

// Rules name one way of deciding and applying updates. A release that changes what nodes
// compute from an update adds new ones, and keeps the earlier ones: each update names its
// rules, and is applied by those on every node and in every replay.
//
// The first update under new rules switches the cluster to them for good. It is made
// once every voter and every linked follower knows them.
type Rules uint8

// The rules. Their numbers are part of the stored format and of the peer protocol.
const (
	// OldRules are those of formats 1 and 2.
	OldRules Rules = iota
	// NewRules are those of format 3.
	NewRules
)

// Format returns the last data format that has these rules, by which users know them.
func (r Rules) Format() int { return int(r) + 2 }
