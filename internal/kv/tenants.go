package kv

import (
	"crypto/sha256"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

// A Kind is a family of records in the space Tenants. Its letter is part of the stored format.
type Kind byte

// The kinds. Each record's value is the encoding of the type that its kind is named after.
const (
	Quotas Kind = 'q'
	Roles  Kind = 'r'
	Users  Kind = 'u'
)

// TenancyKey is the key of the one Tenancy, which every change in its space rewrites.
const TenancyKey = Key(Tenants) + "t"

// Key returns the key of a name of this kind.
func (k Kind) Key(name string) Key { return Tenants.Key(string(rune(k)) + name) }

// Kind returns the kind and the name of a key in the space Tenants.
func (k Key) Kind() (Kind, string) { return Kind(k[1]), string(k[2:]) }

// RootRole lets its users do everything. It can be granted without having been added.
// The user of that name must have it while the cluster is closed.
const RootRole = "root"

// A Tenancy is what holds for all tenants together.
type Tenancy struct {
	// Closed is set while every node must know its callers, whatever its config says.
	Closed bool
	// Users, Roles and Quotas count the records of each kind.
	Users, Roles, Quotas int
	// RootEnded is when RootRole was last deleted.
	RootEnded Revision
}

// Code lays the tenancy out for package codec.
func (t *Tenancy) Code(c *codec.Coder) {
	codec.Bool(c, &t.Closed)
	codec.Int(c, &t.Users)
	codec.Int(c, &t.Roles)
	codec.Int(c, &t.Quotas)
	codec.Uint(c, &t.RootEnded)
}

// Holds reports whether a membership stands, given its role, which is nil if there is none. Deleting
// a role thus rewrites none of its users, and a new role of the same name has none of them.
func (t *Tenancy) Holds(m Membership, role *Role) bool {
	if m.Role == RootRole {
		return m.Since >= t.RootEnded
	}
	return role != nil && m.Since >= role.Added
}

// A User is a token that the cluster holds, or one of etcd's users. It holds no secret.
type User struct {
	// Token is the SHA-256 of a token's secret, and zero in one of etcd's users.
	Token [sha256.Size]byte
	// Password is a bcrypt hash, if there is one. NoPassword rules one out for good.
	Password   []byte
	NoPassword bool
	// ExpiresUnixMilli, if not zero, is when it stops being valid.
	ExpiresUnixMilli int64
	// Unlimited and Permissions are a token's own rights, beside those of its Roles.
	Unlimited   bool
	Permissions Permissions
	// Roles are in the order of their names.
	Roles []Membership
}

// A Membership is a role, and the revision at which a user was granted it.
type Membership struct {
	Role  string
	Since Revision
}

// Code lays the user out for package codec.
func (u *User) Code(c *codec.Coder) {
	codec.Fixed(c, u.Token[:])
	codec.Bytes(c, &u.Password)
	codec.Bool(c, &u.NoPassword)
	codec.Int(c, &u.ExpiresUnixMilli)
	codec.Bool(c, &u.Unlimited)
	u.Permissions.code(c)
	for i := range codec.Len(c, &u.Roles) {
		codec.String(c, &u.Roles[i].Role)
		codec.Uint(c, &u.Roles[i].Since)
	}
}

// A Role is one of etcd's roles.
type Role struct {
	Added Revision
	// Permissions are in the order of their keys.
	Permissions Permissions
}

// Code lays the role out for package codec.
func (r *Role) Code(c *codec.Coder) {
	codec.Uint(c, &r.Added)
	r.Permissions.code(c)
}

// A Permission gives access to some keys, and to the locks of the same names. They are named as
// in etcd's API: Key alone if End is empty, and else all from Key up to End, or on for ever if that is Unbounded.
type Permission struct {
	Key, End    string
	Read, Write bool
}

// Unbounded is the End of a permission that has none, and the Key of one that begins with the first.
const Unbounded = "\x00"

// PrefixPermission returns the permission to read the keys with a prefix, and perhaps to write them.
func PrefixPermission(prefix string, write bool) Permission {
	p := Permission{Key: max(prefix, Unbounded), End: Unbounded, Read: true, Write: write}
	if to := Data.Key(prefix).AsPrefix().To; to.Space() == Data {
		p.End = to.Name()
	}
	return p
}

// Span returns the keys that p is about.
func (p Permission) Span() Span {
	span := Data.Key(p.Key).Onward()
	switch p.End {
	case "":
		return span.From.Only()
	case Unbounded:
	default:
		span.To = Data.Key(p.End)
	}
	if p.Key == Unbounded {
		span.From = Data.Key("")
	}
	return span
}

// Code lays the permission out for package codec.
func (p *Permission) Code(c *codec.Coder) {
	codec.String(c, &p.Key)
	codec.String(c, &p.End)
	codec.Bool(c, &p.Read)
	codec.Bool(c, &p.Write)
}

// Permissions allow all that any of them allows.
type Permissions []Permission

func (ps *Permissions) code(c *codec.Coder) {
	for i := range codec.Len(c, ps) {
		(*ps)[i].Code(c)
	}
}

// An Amount is a number of users' keys, and the sum of their sizes.
type Amount struct{ Bytes, Keys int64 }

// Amount returns what one of users' keys counts against a quota.
func (r *Record) Amount(k Key) Amount {
	if !r.Exists() {
		return Amount{}
	}
	return Amount{r.Size(k), 1}
}

// Plus returns the sum of a and b.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Bytes + b.Bytes, a.Keys + b.Keys} }

// Minus returns a without b.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Bytes - b.Bytes, a.Keys - b.Keys} }

// Code lays the amount out for package codec.
func (a *Amount) Code(c *codec.Coder) {
	codec.Int(c, &a.Bytes)
	codec.Int(c, &a.Keys)
}

// A Quota bounds the keys under the prefix that is its name. A zero in Max sets no bound.
type Quota struct{ Max Amount }

// Code lays the quota out for package codec.
func (q *Quota) Code(c *codec.Coder) { q.Max.Code(c) }

// A Meter is a quota, and how much of it is used.
type Meter struct {
	Prefix string
	Quota
	Used Amount
}

// Refuses reports whether a change would grow the keys, and leave them beyond the quota.
func (m *Meter) Refuses(growth Amount) bool {
	over := func(used, growth, most int64) bool { return most > 0 && growth > 0 && used+growth > most }
	return over(m.Used.Bytes, growth.Bytes, m.Max.Bytes) || over(m.Used.Keys, growth.Keys, m.Max.Keys)
}

// Coded is the value of a record in the space Tenants.
type Coded interface{ Code(*codec.Coder) }

// Encode returns v as the value of its record.
func Encode(v Coded) []byte {
	c := codec.Encoder(nil)
	v.Code(&c)
	return c.Buffer()
}

// Decode undoes Encode, and returns nil for an absent record. The result aliases the record's value.
func Decode[T any, P interface {
	*T
	Coded
}](r Record) *T {
	if !r.Exists() {
		return nil
	}
	v, c := P(new(T)), codec.Decoder(r.Value)
	if v.Code(&c); c.End() != nil { // It has passed its checksum.
		panic(fmt.Sprintf("kv: the %T of revision %d is malformed", v, r.Revision))
	}
	return v
}

// TenancyIn returns the tenancy that some records have.
func TenancyIn(records Reader) Tenancy {
	if t := Decode[Tenancy](records.Record(TenancyKey)); t != nil {
		return *t
	}
	return Tenancy{}
}
