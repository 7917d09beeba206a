package trace

import (
	"fmt"
	"strings"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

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
	about, detail = topicOf(u), fmt.Sprintf("revision %d", u.Revision)
	switch {
	case len(about.Sweeps) > 0:
		detail += fmt.Sprintf(", prefix %q", about.Sweeps[0])
	case len(about.Keys) > 1:
		detail += fmt.Sprintf(", key %q and %d more", about.Keys[0].Name, len(about.Hashes)-1)
	case len(about.Keys) > 0:
		detail += fmt.Sprintf(", key %q", about.Keys[0].Name)
	}
	return about, detail
}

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
