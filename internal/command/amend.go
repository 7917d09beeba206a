package command

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// The limits of the records of tenants.
const (
	// MaxOfKind bounds the users and tokens together, the roles, and the quotas.
	MaxOfKind = 100_000
	// MaxRoles bounds those of one user.
	MaxRoles = 64
	// MaxPermissions and MaxPermissionBytes bound those of one token or role.
	MaxPermissions     = 1000
	MaxPermissionBytes = 64 << 10
)

// An Amendment says what an Amend does.
type Amendment uint8

// The amendments. Their numbers are part of the peer protocol.
const (
	AddUser Amendment = iota + 1
	DeleteUser
	SetPassword
	GrantRole
	RevokeRole
	AddRole
	DeleteRole
	GrantPermission
	RevokePermission
	SetQuota
	DeleteQuota
	CloseCluster
	OpenCluster
)

// Kind returns the kind of record that the amendment names, or zero if it names none.
func (a Amendment) Kind() kv.Kind {
	switch {
	case a < AddRole:
		return kv.Users
	case a < SetQuota:
		return kv.Roles
	case a < CloseCluster:
		return kv.Quotas
	}
	return 0
}

// Amend changes one user, role or quota, or closes or opens the cluster. It is not metered,
// so that a token can be revoked on a cluster that is full.
type Amend struct {
	Does Amendment
	// Name is that of the user or the role, or the quota's prefix.
	Name string
	// User is the one to add, or has the password to set.
	User kv.User
	// Role and Permission are those to grant or revoke, and Quota is the one to set.
	Role       string
	Permission kv.Permission
	Quota      kv.Quota
}

func (*Amend) names(visit func(string)) { visit(kv.TenancyKey.Stem()) }
func (*Amend) cost() Cost               { return Cost{Records: 2, Bytes: MaxPermissionBytes} }
func (*Amend) tag() tag                 { return tagAmend }

func (a *Amend) describe(c *codec.Coder) {
	codec.Uint(c, &a.Does)
	codec.String(c, &a.Name)
	a.User.Code(c)
	codec.String(c, &a.Role)
	a.Permission.Code(c)
	a.Quota.Code(c)
	if a.Does < AddUser || a.Does > OpenCluster {
		c.Fail()
	}
}

func (a *Amend) decide(d *draft) Answer {
	if d.Rules == kv.OldRules {
		return Answer{Refusal: NeedsUpgrade}
	}
	d.get(kv.TenancyKey) // So that the update depends on it.
	r := registry{d, kv.TenancyIn(peeker{d})}
	var refusal Refusal
	switch a.Does.Kind() {
	case kv.Users:
		refusal = r.amendUser(a)
	case kv.Roles:
		refusal = r.amendRole(a)
	case kv.Quotas:
		refusal = r.amendQuota(a)
	default:
		refusal = r.setClosed(a.Does == CloseCluster)
	}
	if refusal == Accepted && max(r.Users, r.Roles, r.Quotas) > MaxOfKind {
		refusal = TooManyRecords
	}
	if refusal == Accepted {
		d.put(kv.TenancyKey, kv.Record{Value: kv.Encode(&r.Tenancy)})
	} else {
		d.rollBack()
	}
	return Answer{Refusal: refusal}
}

// A registry is the records of tenants, as a draft reads and changes them.
type registry struct {
	d *draft
	kv.Tenancy
}

// user returns nil if there is none. It leaves out the roles that have been deleted.
func (r *registry) user(name string) *kv.User {
	u := kv.Decode[kv.User](r.d.get(kv.Users.Key(name)))
	if u != nil {
		u.Roles = slices.DeleteFunc(u.Roles, func(m kv.Membership) bool { return !r.Holds(m, r.role(m.Role)) })
	}
	return u
}

func (r *registry) role(name string) *kv.Role {
	return kv.Decode[kv.Role](r.d.get(kv.Roles.Key(name)))
}

// save writes a record. Unless the change narrows what it allows, the record keeps
// the revision at which it was Created, and so the passes that rest on it hold.
func (r *registry) save(k kv.Key, v kv.Coded, narrows bool) {
	record := kv.Record{Revision: r.d.Revision, Created: r.d.Revision, Version: 1, Value: kv.Encode(v)}
	if old := r.d.get(k); old.Exists() && !narrows {
		record.Created, record.Version = old.Created, old.Version+1
	}
	r.d.set(k, record)
}

func findRole(u *kv.User, role string) (int, bool) {
	return slices.BinarySearchFunc(u.Roles, role, func(m kv.Membership, role string) int { return cmp.Compare(m.Role, role) })
}

func (r *registry) amendUser(a *Amend) Refusal {
	k, u := kv.Users.Key(a.Name), r.user(a.Name)
	switch {
	case r.Closed && a.Name == kv.RootRole && (a.Does == DeleteUser || a.Does == RevokeRole && a.Role == kv.RootRole):
		return RootNeeded
	case a.Does == AddUser && u != nil:
		return UserExists
	case a.Does == AddUser && !fit(a.User.Permissions):
		return TooManyRights
	case a.Does == AddUser:
		r.Users++
		r.save(k, &a.User, true)
		return Accepted
	case u == nil:
		return NoUser
	case a.Does == DeleteUser:
		r.Users--
		r.d.delete(k)
		return Accepted
	}
	switch i, granted := findRole(u, a.Role); {
	case a.Does == SetPassword:
		if !u.NoPassword {
			u.Password = a.User.Password
		}
	case a.Does == RevokeRole && !granted:
		return RoleNotGranted
	case a.Does == RevokeRole:
		u.Roles = slices.Delete(u.Roles, i, i+1)
	case granted:
	case a.Role != kv.RootRole && r.role(a.Role) == nil:
		return NoRole
	case len(u.Roles) >= MaxRoles:
		return TooManyRights
	default:
		u.Roles = slices.Insert(u.Roles, i, kv.Membership{Role: a.Role, Since: r.d.Revision})
	}
	r.save(k, u, a.Does != GrantRole)
	return Accepted
}

func (r *registry) amendRole(a *Amend) Refusal {
	k, role := kv.Roles.Key(a.Name), r.role(a.Name)
	switch {
	case r.Closed && a.Name == kv.RootRole && a.Does == DeleteRole:
		return RootNeeded
	case a.Does == AddRole && role != nil:
		return RoleExists
	case a.Does == AddRole:
		r.Roles++
		r.save(k, &kv.Role{Added: r.d.Revision}, true)
		return Accepted
	case role == nil:
		return NoRole
	case a.Does == DeleteRole:
		if r.Roles--; a.Name == kv.RootRole {
			r.RootEnded = r.d.Revision
		}
		r.d.delete(k)
		return Accepted
	}
	p, narrows := a.Permission, a.Does == RevokePermission
	switch i := slices.IndexFunc(role.Permissions, func(q kv.Permission) bool { return q.Key == p.Key && q.End == p.End }); {
	case narrows && i < 0:
		return PermissionNotGranted
	case narrows:
		role.Permissions = slices.Delete(role.Permissions, i, i+1)
	case i >= 0:
		old := role.Permissions[i]
		role.Permissions[i], narrows = p, old.Read && !p.Read || old.Write && !p.Write
	default:
		role.Permissions = append(role.Permissions, p)
		slices.SortStableFunc(role.Permissions, func(p, q kv.Permission) int { return cmp.Compare(p.Key, q.Key) })
	}
	if !fit(role.Permissions) {
		return TooManyRights
	}
	r.save(k, role, narrows)
	return Accepted
}

// fit reports whether permissions are within the limits of one record.
func fit(permissions kv.Permissions) bool {
	size := 0
	for _, p := range permissions {
		size += len(p.Key) + len(p.End)
	}
	return len(permissions) <= MaxPermissions && size <= MaxPermissionBytes
}

func (r *registry) amendQuota(a *Amend) Refusal {
	k := kv.Quotas.Key(a.Name)
	switch old := r.d.get(k); {
	case a.Does == SetQuota:
		if !old.Exists() {
			r.Quotas++
		}
		r.save(k, &a.Quota, true)
	case !old.Exists():
		return NoQuota
	default:
		r.Quotas--
		r.d.delete(k)
	}
	return Accepted
}

// setClosed closes the cluster only if somebody can still manage it then.
func (r *registry) setClosed(closed bool) Refusal {
	if closed {
		root := r.user(kv.RootRole)
		if root == nil {
			return NoRootUser
		}
		if _, granted := findRole(root, kv.RootRole); !granted {
			return NoRootRole
		}
	}
	r.Closed = closed
	return Accepted
}
