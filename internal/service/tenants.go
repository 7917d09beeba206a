package service

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// maxNameBytes bounds the name of a token, a user or a role.
const maxNameBytes = 256

// MaxTokenTime is the longest time after which a token can be made to expire.
const MaxTokenTime = 100 * 365 * 24 * time.Hour

// A NewToken asks for a token. It has Grants or is Unlimited, and lasts for good if Lasts is zero.
type NewToken struct {
	Name      string
	Grants    []auth.Grant
	Unlimited bool
	Lasts     time.Duration
}

// CreateToken returns the token's secret, which nothing keeps, and when it expires.
func (a Admin) CreateToken(t NewToken) (secret string, expires time.Time, p *Problem) {
	switch _, open := a.s.tokens.Anybody(); {
	case open:
		p = Forbidden.Because("this cluster is open to anybody, so a token would limit nobody; close it first, with auth.tokens or `etcdctl auth enable`")
	case t.Unlimited == (t.Grants != nil):
		p = BadRequest.Because("a token has prefixes or is unlimited; give one or the other")
	case slices.Contains(t.Grants, auth.Grant{}):
		p = BadRequest.Because("an empty prefix would let the token write every key; give a prefix, or ask for an unlimited token")
	case a.s.tokens.InConfig(t.Name):
		p = AlreadyExists.Because("an entry of auth.tokens has the name %.64q, and would hide the token; choose another", t.Name)
	}
	user := kv.User{Unlimited: t.Unlimited, NoPassword: true}
	for _, g := range t.Grants {
		user.Permissions = append(user.Permissions, kv.PrefixPermission(g.Prefix, !g.ReadOnly))
	}
	if t.Lasts != 0 {
		user.ExpiresUnixMilli = time.Now().Add(t.Lasts).UnixMilli()
		expires = time.UnixMilli(user.ExpiresUnixMilli)
	}
	if secret, user.Token = auth.NewSecret(); p == nil {
		p = a.amend(&command.Amend{Does: command.AddUser, Name: t.Name, User: user})
	}
	if p != nil {
		return "", time.Time{}, p
	}
	return secret, expires, nil
}

// RevokeToken deletes a token, or one of etcd's users.
func (a Admin) RevokeToken(name string) *Problem {
	p := a.amend(&command.Amend{Does: command.DeleteUser, Name: name})
	if p != nil && p.Code == NotFound && a.s.tokens.InConfig(name) {
		return NotFound.Because("%.64q is an entry of auth.tokens, and not a token of the cluster; remove it from every node's config", name)
	}
	return p
}

// Tokens lists those of the cluster, and of this node's config.
func (a Admin) Tokens() ([]auth.Token, *Problem) {
	if p := a.s.SyncFor(a.caller); p != nil {
		return nil, p
	}
	return a.s.tokens.Tokens(), nil
}

// SetQuota sets or replaces the quota of a prefix, and returns its meter.
func (a Admin) SetQuota(prefix string, most kv.Amount) (kv.Meter, *Problem) {
	meter := kv.Meter{Prefix: prefix, Quota: kv.Quota{Max: most}}
	p := a.amend(&command.Amend{Does: command.SetQuota, Name: prefix, Quota: meter.Quota})
	for _, m := range a.s.node.Store().Quotas(kv.Data.Key(prefix).Only()) {
		meter.Used = m.Used
	}
	return meter, p
}

// DeleteQuota lifts the quota of a prefix.
func (a Admin) DeleteQuota(prefix string) *Problem {
	return a.amend(&command.Amend{Does: command.DeleteQuota, Name: prefix})
}

func (a Admin) amend(c *command.Amend) *Problem {
	_, p := a.write(c)
	return p
}

// observe is the store's Observer.
func (s *Service) observe(records []kv.Item, all bool) {
	s.tokens.Observe(records, all)
	for _, item := range records {
		if kind, name := item.Key.Kind(); kind == kv.Users && !item.Record.Exists() && !s.tokens.InConfig(name) {
			s.trail.Forget(name)
		}
	}
}

// Quotas returns the meters of the prefixes that a caller may read in full, as this node has them.
func (s *Service) Quotas(caller auth.Caller) (meters []kv.Meter) {
	if caller.Unlimited() {
		return s.node.Store().Quotas(kv.Data.All())
	}
	for _, span := range caller.Spans(auth.Read) {
		meters = append(meters, s.node.Store().Quotas(span)...)
	}
	return slices.DeleteFunc(meters, func(m kv.Meter) bool { return !caller.MaySpan(auth.Read, kv.Data.Key(m.Prefix).AsPrefix()) })
}

func (k *check) amend(a *command.Amend) {
	k.subject = a.Name
	if k.unlimited("managing tokens, roles and quotas"); k.beyond != nil {
		return
	}
	switch a.Does {
	case command.AddUser, command.AddRole:
		if a.Name == "" || len(a.Name) > maxNameBytes || !utf8.ValidString(a.Name) || strings.ContainsFunc(a.Name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			k.refuse(BadRequest.Because("the name %.64q is not valid; give 1 to %d bytes of printable text", a.Name, maxNameBytes))
		}
	case command.SetQuota:
		k.refuse(CheckName("prefix", a.Name))
		if !utf8.ValidString(a.Name) {
			k.refuse(BadRequest.Because("the prefix %.64q is not UTF-8, so lists and metrics could not name it; set the quota on a shorter one", a.Name))
		}
		if most := a.Quota.Max; most == (kv.Amount{}) || min(most.Bytes, most.Keys) < 0 {
			k.refuse(BadRequest.Because("a quota needs a limit above zero; give bytes, keys or both"))
		}
	default:
	}
	for _, p := range append(kv.Permissions{a.Permission}, a.User.Permissions...) {
		if len(p.Key) > command.MaxKeyBytes || len(p.End) > command.MaxKeyBytes+1 {
			k.refuse(BadRequest.Because("the grant for %.64q is longer than any key; shorten it to %d bytes at most", p.Key, command.MaxKeyBytes))
		}
	}
	if max(len(a.Name), len(a.Role)) > command.MaxKeyBytes {
		k.refuse(BadRequest.Because("no token, role or quota has a name as long as %.64q; check it against the list", cmp.Or(a.Role, a.Name)))
	}
}

// amendActions are the words for the log.
var amendActions = map[command.Amendment]string{
	command.AddUser: "token_create", command.DeleteUser: "token_revoke", command.SetPassword: "set_password",
	command.GrantRole: "grant_role", command.RevokeRole: "revoke_role", command.AddRole: "role_add", command.DeleteRole: "role_delete",
	command.GrantPermission: "grant_permission", command.RevokePermission: "revoke_permission",
	command.SetQuota: "quota_set", command.DeleteQuota: "quota_delete", command.CloseCluster: "auth_enable", command.OpenCluster: "auth_disable",
}

// amendDetail returns what the log says of a change beside its action and its name.
func amendDetail(a *command.Amend) (fields []any) {
	switch a.Does {
	case command.AddUser:
		return []any{"unlimited", a.User.Unlimited, "grants", len(a.User.Permissions)}
	case command.GrantRole, command.RevokeRole:
		return []any{"role", a.Role}
	case command.GrantPermission, command.RevokePermission:
		return []any{"key", a.Permission.Key, "range_end", a.Permission.End, "read", a.Permission.Read, "write", a.Permission.Write}
	case command.SetQuota:
		return []any{"max_bytes", a.Quota.Max.Bytes, "max_keys", a.Quota.Max.Keys}
	default:
		return nil
	}
}

// tenantRefusal explains the refusals that concern tenants, and returns nil for any other.
func (c *call) tenantRefusal(a *command.Answer) *Problem {
	switch a.Refusal {
	case command.Revoked:
		return ProblemOf(auth.ErrRevoked)
	case command.Narrowed:
		return ProblemOf(auth.ErrNarrowed)
	case command.OverQuota:
		return NoSpace.Because("the keys under %.64q would outgrow their quota; delete some, or have it raised", a.Results[0].Value)
	case command.Hoarding:
		return Overloaded.Because("this token has its limit of %d leases, or of as many locks; end some, or let them expire", command.MaxHoldings)
	case command.UserExists, command.RoleExists:
		return AlreadyExists.Because("the name %.64q is taken, and a secret is shown only once; revoke that token first, or choose another name", c.subject)
	case command.NoUser, command.NoRole, command.RoleNotGranted, command.PermissionNotGranted:
		return NotFound.Because("the cluster holds no such token, role or grant as that of %.64q; see `latchkey token list`", c.subject)
	case command.NoQuota:
		return NotFound.Because("the prefix %.64q has no quota; see `latchkey quota list`", c.subject)
	case command.NoRootUser, command.NoRootRole, command.RootNeeded:
		return BadRequest.Because("a cluster that etcd's API has closed needs the user root, with the role root; run `etcdctl auth disable` first")
	case command.TooManyRecords:
		return BadRequest.Because("the cluster has its limit of %d tokens and users, of as many roles, or of as many quotas; delete some", command.MaxOfKind)
	case command.TooManyRights:
		return BadRequest.Because("a token or a role has at most %d grants, of %d KiB together, and a user at most %d roles; give fewer and wider ones",
			command.MaxPermissions, command.MaxPermissionBytes>>10, command.MaxRoles)
	default:
		return nil
	}
}
