package service

import (
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// record puts a call on the audit trail. p is nil if it succeeded.
func (s *Service) record(l audit.Level, caller auth.Caller, action, subject string, p *Problem) {
	c := audit.Call{Action: action, Subject: subject, Outcome: outcomeOf(p)}
	if p != nil && (p.Code == Forbidden || p.Code == Unauthorized) {
		s.trail.Refused(caller, c)
	} else {
		s.trail.Record(l, caller, c)
	}
}

func outcomeOf(p *Problem) string {
	if p == nil {
		return "ok"
	}
	return string(p.Code)
}

func (s *Service) recordCall(caller auth.Caller, c *call, p *Problem) {
	if a, amends := c.Command.(*command.Amend); amends && (p == nil || p.Code == OutcomeUnknown) {
		s.trail.Changed(caller, audit.Call{Action: amendActions[a.Does], Subject: a.Name, Outcome: outcomeOf(p)}, amendDetail(a)...)
		return
	}
	l, action := c.describe()
	s.record(l, caller, action, cmp.Or(c.swept, c.written, c.subject), p)
}

var opActions = map[command.OpKind]string{command.Get: "get", command.Put: "put", command.Delete: "delete", command.Add: "add"}

// describe returns the level at which c is logged, and the word for it.
func (c *call) describe() (audit.Level, string) {
	switch cmd := c.Command.(type) {
	case *command.DeletePrefix:
		return audit.Notable, "delete_prefix"
	case *command.Single:
		return audit.Writes, opActions[cmd.Kind]
	case *command.Txn:
		if c.swept != "" {
			return audit.Notable, "txn_delete_prefix"
		}
		if c.written == "" {
			return audit.All, "txn"
		}
		return audit.Writes, "txn"
	case *command.Acquire:
		return audit.Writes, "acquire"
	case *command.Release:
		return audit.Writes, "release"
	case *command.Renew:
		return audit.All, "renew"
	case *command.GrantLease:
		return audit.Writes, "grant_lease"
	case *command.RenewLease:
		return audit.All, "renew_lease"
	case *command.RevokeLease:
		return audit.Writes, "revoke_lease"
	case *command.Amend:
		return audit.Notable, amendActions[cmd.Does]
	case *command.Advance:
		return audit.Notable, "advance_revision"
	case *command.Erase:
		return audit.Notable, "forget"
	case *command.Compact:
		return audit.Notable, "compact"
	}
	switch {
	case c.Read.History != nil:
		return audit.All, "history"
	case c.Read.Locks:
		return audit.All, "locks"
	case c.Read.Page != nil:
		return audit.All, "list"
	}
	return audit.All, "get"
}
