package replica

import "github.com/latchkey-kv/latchkey/internal/kv"

// rules follows a session through the switch to new rules.
type rules struct {
	// deciding are those of this node's writes: the latest that it has seen used, or that
	// all nodes know. used are the latest that any update has named.
	deciding, used kv.Rules
	// seam is the highest of the switch and the updates under the old rules.
	seam kv.Revision
}

func (r *rules) offer(common kv.Rules) { r.deciding = max(r.deciding, common) }

func (r *rules) witness(u *kv.Update) {
	if min(u.Rules, r.used) == kv.OldRules {
		r.seam = max(r.seam, u.Revision)
	}
	r.used = max(r.used, u.Rules)
	r.offer(u.Rules)
}

func (r *rules) awaitSwitch() bool { return r.used < r.deciding }

// straddle reports whether this node decides by the new rules while an update under the old
// may yet be applied. A member sends none after it has acknowledged the switch, so by the
// time that the switch is applied they have all arrived.
func (r *rules) straddle(applied kv.Revision) bool {
	return r.deciding != kv.OldRules && (r.awaitSwitch() || applied < r.seam)
}

// switchRules makes an empty update under the new rules, if they are due and none has been seen.
// It waits for no room, which the writes that wait for it may have taken.
func (s *session) switchRules() {
	if !s.rules.awaitSwitch() {
		return
	}
	u := &kv.Update{Epoch: s.view.Epoch, Revision: s.nextRevision(), Rules: s.rules.deciding}
	u.Label.UnixMilli = s.r.config.Wall().UnixMilli()
	u.Seal()
	s.publish(u)
}
