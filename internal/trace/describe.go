package trace

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// maxKeyBytes is how much of a key is kept to be shown.
const maxKeyBytes = 96

func describeMessage(body wire.Body) record {
	e := record{Kind: Election, Label: body.Kind().String()}
	switch m := body.(type) {
	case *wire.Ping, *wire.Pong:
		e.Kind = Heartbeat
	case *wire.Follow, *wire.Took, *wire.Forward, *wire.Reply, *wire.Ask, *wire.Told:
		e.Kind = CatchUp
	case *wire.History:
		e.Kind = CatchUp
		if len(m.Updates) == 0 {
			e.Kind = Heartbeat
		}
	case *wire.Ack:
		e.Kind = Ack
	case *wire.Update:
		e.Kind = Update
		e.Topic, e.Detail = describeUpdate(m.Update)
	case *wire.Lock:
		return describeLock(&m.Message)
	case *wire.Answer:
		e.Label = "decline"
		if m.OK {
			e.Label = "ok"
		}
	case *wire.End:
		e.Detail = m.Cause.String()
	}
	return e
}

func describeLock(m *lockmgr.Message) record {
	e := record{Kind: Lock, Label: m.Kind.String(), Topic: topic{Stripe: m.Stripe}}
	switch {
	case m.Kind == lockmgr.KindConvoy, m.Kind == lockmgr.KindWant:
		e.Topic = topic{AllStripes: true}
		return e
	case m.Kind == lockmgr.KindRequest && m.Time != 0:
		e.Label += fmt.Sprintf(" t=%d", m.Time)
	case m.Number != 0:
		e.Label += fmt.Sprintf(" #%d", m.Number)
	}
	e.Detail = fmt.Sprintf("stripe %d", m.Stripe)
	return e
}

func describeUpdate(u *kv.Update) (about topic, detail string) {
	var first kv.Key
	if len(u.Accesses) > 0 {
		first = u.Accesses[0].Key
	}
	switch deferred := u.Deferred; {
	case len(u.Sweeps) > 0 && !u.Sweeps[0].Owner.Exists():
		first, about.Sweep = u.Sweeps[0].Span.Prefix(), true
	case deferred != nil && len(deferred.Spans) > 0:
		first, about.Sweep = deferred.Spans[0].Prefix(), true
	case deferred != nil && len(deferred.Keys) > 0:
		first = deferred.Keys[0]
	}
	for i := range u.Accesses {
		about.Hashes = append(about.Hashes, hashOf(u.Accesses[i].Key.Stem()))
	}
	detail = fmt.Sprintf("revision %d", u.Revision)
	if first == "" {
		return about, detail
	}
	name := first.Stem()
	// The copy lets go of the frame that the key came in, and of its values.
	about.Key, about.Stripe = strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxKeyBytes)], "")), first.Stripe()
	switch {
	case about.Sweep:
		detail += fmt.Sprintf(", prefix %q", about.Key)
	case len(u.Accesses) > 1:
		detail += fmt.Sprintf(", key %q and %d more", about.Key, len(u.Accesses)-1)
	default:
		detail += fmt.Sprintf(", key %q", about.Key)
	}
	return about, detail
}

func hashOf(name string) uint32 { return uint32(xxhash.Sum64String(name)) }

func describeApplied(u *kv.Update, verdict kv.Verdict) record {
	e := record{Action: apply, Kind: Update}
	e.Topic, e.Detail = describeUpdate(u)
	switch verdict {
	case kv.Void:
		e.Label = "void"
	case kv.Duplicate:
		e.Label = "duplicate"
	case kv.Applied:
	}
	return e
}

func describeStep(step election.Event) record {
	e, v := record{Action: remark, Kind: Election}, step.View
	switch step.Step {
	case election.Ended:
		e.Action, e.Label, e.Detail = halt, fmt.Sprintf("view %d ends", v.Epoch), step.Cause.String()
	case election.Proposed:
		e.Label, e.Detail = "stands", fmt.Sprintf("view %d, of %s", v.Epoch, listNodes(v.IDs()))
	case election.Abandoned:
		e.Label, e.Detail = fmt.Sprintf("view %d given up", v.Epoch), step.Cause.String()
	case election.Sidelined:
		e.Label, e.Detail = fmt.Sprintf("node %d stays out", step.Cause.Node), step.Cause.String()
	case election.Activated:
		e.Label, e.Detail = fmt.Sprintf("view %d begins", v.Epoch), fmt.Sprintf("%s, under %s", listNodes(v.IDs()), v.Strategy)
	}
	return e
}

func listNodes(ids []cluster.NodeID) string {
	if len(ids) == 1 {
		return fmt.Sprint("node ", ids[0])
	}
	return "nodes " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}
