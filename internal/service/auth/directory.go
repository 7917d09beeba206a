package auth

import (
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A directory is the cluster's users and roles, decoded. Those are replaced, and never changed.
type directory struct {
	kv.Tenancy
	// at is the revision of the last change.
	at     kv.Revision
	users  map[string]*kv.User
	roles  map[string]*kv.Role
	tokens map[digest]string
}

func newDirectory() directory {
	return directory{users: map[string]*kv.User{}, roles: map[string]*kv.Role{}, tokens: map[digest]string{}}
}

// note takes in a record, or the lack of one.
func (d *directory) note(item kv.Item) {
	switch kind, name := item.Key.Kind(); {
	case item.Key == kv.TenancyKey:
		d.Tenancy, d.at = *kv.Decode[kv.Tenancy](item.Record), item.Record.Revision
	case kind == kv.Roles:
		update(d.roles, name, kv.Decode[kv.Role](item.Record))
	case kind == kv.Users:
		if old := d.users[name]; old != nil {
			delete(d.tokens, old.Token)
		}
		u := kv.Decode[kv.User](item.Record)
		if update(d.users, name, u); u != nil && u.Token != (digest{}) {
			d.tokens[u.Token] = name
		}
	}
}

func update[T any](all map[string]*T, name string, v *T) {
	if all[name] = v; v == nil {
		delete(all, name)
	}
}

// proved returns the user whom a proof fits, or nil.
func (d *directory) proved(p proof) (string, *kv.User) {
	if p.name == "" {
		return d.tokens[p.digest], d.users[d.tokens[p.digest]]
	}
	u := d.users[p.name]
	if u == nil || p.digest != (digest{}) && p.digest != sha256.Sum256(u.Password) {
		return "", nil
	}
	return p.name, u
}

// A Token is an entry of the config or a user of the cluster, without its secret.
type Token struct {
	Caller
	// Shadowed is set for a user that is out of force, since an entry has its name.
	InConfig, Shadowed bool
	Roles              []string
	// Expires is zero if it never does.
	Expires time.Time
}

func (d *directory) token(name string, u *kv.User) (t Token) {
	root, permissions, records := u.Unlimited, slices.Clone(u.Permissions), []kv.Key{kv.Users.Key(name)}
	for _, m := range u.Roles {
		role := d.roles[m.Role]
		if !d.Holds(m, role) {
			continue
		}
		if t.Roles = append(t.Roles, m.Role); m.Role == kv.RootRole {
			root = true
		} else {
			permissions, records = append(permissions, role.Permissions...), append(records, kv.Roles.Key(m.Role))
		}
	}
	if root {
		permissions = kv.Permissions{kv.PrefixPermission("", true)}
	}
	t.Name, t.rights = name, newRights(root, permissions)
	t.rights.records = records
	if u.ExpiresUnixMilli != 0 {
		t.Expires = time.UnixMilli(u.ExpiresUnixMilli)
	}
	return t
}

// Tokens lists the entries, and then the users by name.
func (k *Keyring) Tokens() []Token {
	k.mu.RLock()
	list, d, shadowed := slices.Clone(k.listed), k.directory, k.shadowed()
	d.users, d.roles = maps.Clone(d.users), maps.Clone(d.roles) // So that no request waits for the rest.
	k.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(d.users)) {
		t := d.token(name, d.users[name])
		t.Shadowed = slices.Contains(shadowed, name)
		list = append(list, t)
	}
	return list
}

// Shadowed returns the names that both an entry and a user have.
func (k *Keyring) Shadowed() []string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.shadowed()
}

func (k *Keyring) shadowed() (names []string) {
	for _, t := range k.listed {
		if k.directory.users[t.Name] != nil {
			names = append(names, t.Name)
		}
	}
	return names
}

// Names lists the cluster's users or its roles, in order.
func (k *Keyring) Names(kind kv.Kind) (names []string) {
	k.mu.RLock()
	if kind == kv.Users {
		names = slices.Collect(maps.Keys(k.directory.users))
	} else {
		names = slices.Collect(maps.Keys(k.directory.roles))
	}
	k.mu.RUnlock()
	slices.Sort(names)
	return names
}

// User returns one of the cluster's users with the roles that it has, or nil. It must not be changed.
func (k *Keyring) User(name string) (u *kv.User, roles []string) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if u = k.directory.users[name]; u != nil {
		roles = k.directory.token(name, u).Roles
	}
	return u, roles
}

// Role returns a role, or nil. It must not be changed.
func (k *Keyring) Role(name string) *kv.Role {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.directory.roles[name]
}

// Revision returns that of the last change to the cluster's records.
func (k *Keyring) Revision() kv.Revision {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.directory.at
}
