package httpapi

import (
	"net/http"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// Answer renders an outcome, appending to scratch.
func Answer(o *service.Outcome, scratch []byte) Result {
	result := Result{Status: http.StatusOK}
	switch {
	case o.Problem != nil:
		result = Refusal(o.Problem, scratch)
	case o.Command != nil:
		result.written(o.Command, &o.Answer, scratch)
	case o.Read.Page != nil:
		result.Body = o.Read.Into.(*listing).end(o)
	case o.Read.History != nil:
		result.Body = o.Read.History.Into.(*chronicle).end(o)
	case o.Read.Locks:
		result.Body = o.Read.Into.(*listing).raw("\n")
	default:
		result.ETag, result.Body, result.Raw = o.Record.Revision, o.Record.Value, true
		if o.Unchanged {
			result.Status = http.StatusNotModified
		}
	}
	result.Revision, result.Decided = o.Revision, o.Decided
	return result
}

func (result *Result) written(c command.Command, a *command.Answer, b buffer) {
	switch c := c.(type) {
	case *command.Single:
		r := &a.Results[0]
		if c.Kind == command.Put && !r.Existed {
			result.Status = http.StatusCreated
		}
		result.ETag, b = r.Revision, result.op(b, &c.Op, r, a.Revision)
	case *command.Txn:
		b = b.flag(`{"succeeded":`, a.Succeeded).revision(`,"revision":`, a.Revision).raw(`,"results":[`)
		for i, ops := 0, c.Branch(a.Succeeded); i < len(ops); i++ {
			b = result.op(b.element(), &ops[i], &a.Results[i], a.Revision)
		}
		b = b.raw("]}")
	case *command.DeletePrefix:
		b = b.deleted(a.Swept, a.Revision)
	case *command.Acquire:
		b = b.hold(c.Name, a.Holder)
	case *command.Renew:
		b = b.hold(c.Name, a.Holder)
	case *command.Release:
		b = b.text(`{"name":`, c.Name).revision(`,"revision":`, a.Revision).raw("}")
	}
	result.Body = b.raw("\n")
}

func (b buffer) hold(lock string, h command.Holder) buffer {
	return b.text(`{"name":`, lock).revision(`,"token":`, h.Token).seconds(`,"ttl":`, h.TTL).raw("}")
}

func (result *Result) op(b buffer, op *command.Op, r *command.Result, write kv.Revision) buffer {
	switch {
	case op.Kind != command.Delete:
	case op.Ranged() || !r.Existed:
		return b.deleted(r.Count, write)
	default:
		return b.deleted(1, write)
	}
	b = b.raw("{").key(op.Key)
	if op.Kind != command.Put && r.Revision != 0 {
		b = result.value(b, r.Value)
	}
	return b.revision(`,"revision":`, r.Revision).raw("}")
}

func (b buffer) deleted(keys int, r kv.Revision) buffer {
	return b.count(`{"deleted":`, keys).revision(`,"revision":`, r).raw("}")
}
