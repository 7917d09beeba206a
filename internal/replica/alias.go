package replica

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// receiptOf returns the receipt that an earlier attempt at w has left, under w's id or
// under one of its aliases.
//
// Under an alias there may also be other callers' receipts, which have nothing to do
// with w. So there, only the same request by the same author counts.
func (d *decider) receiptOf(w *Write) (store.Receipt, bool) {
	receipt, found := d.r.store.Receipt(w.ID)
	for i := 0; !found && i < len(w.Aliases); i++ {
		receipt, found = d.r.store.Receipt(w.Aliases[i])
		found = found && receipt.Fingerprint == w.Fingerprint && d.mayBeBy(receipt, w.Author)
	}
	return receipt, found
}

// mayBeBy also holds if the history no longer tells, since to apply twice is the worse error.
func (d *decider) mayBeBy(receipt store.Receipt, author string) bool {
	next, _, err := d.r.store.History(receipt.Revision-1, 1)
	return err != nil || len(next) == 0 || next[0].Update.Label.Author == author
}

// aliasPending reports whether one of this node's pending updates may be an earlier
// attempt at w. Applying tells duplicates apart only by their ids, so w has to wait for it.
func (d *decider) aliasPending(w *Write) bool {
	return slices.ContainsFunc(w.Aliases, func(id kv.RequestID) bool { return d.receipts[id] > 0 })
}

// countReceipt notes that an update has become pending, or with -1 that it no longer is.
func (d *decider) countReceipt(u *kv.Update, change int) {
	if id := u.Receipt.ID; u.Receipt.Exists() {
		d.receipts[id] += change
		if d.receipts[id] == 0 {
			delete(d.receipts, id)
		}
	}
}
