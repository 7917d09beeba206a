package etcdfile

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func (r *reader) readTenants() error {
	r.Closed = bytes.Equal(r.get(authBucket, []byte(authEnabled)), []byte{1})
	if err := errors.Join(r.each(roleBucket, r.readRole), r.each(userBucket, r.readUser)); err != nil || r.Users+r.Roles == 0 {
		return err
	}
	return r.put(kv.TenancyKey, kv.Record{Value: kv.Encode(&kv.Tenancy{Closed: r.Closed, Users: r.Users, Roles: r.Roles})})
}

func (r *reader) readRole(name, value []byte) error {
	var theirs authpb.Role
	if err := proto.Unmarshal(value, &theirs); err != nil {
		return err
	}
	role := kv.Role{Added: r.Revision}
	for _, p := range theirs.KeyPermission {
		role.Permissions = append(role.Permissions, kv.Permission{
			Key: string(p.Key), End: string(p.RangeEnd), Read: p.PermType != authpb.Permission_WRITE, Write: p.PermType != authpb.Permission_READ,
		})
	}
	slices.SortStableFunc(role.Permissions, func(p, q kv.Permission) int { return cmp.Compare(p.Key, q.Key) })
	if r.Roles++; len(name) > command.MaxKeyBytes || len(role.Permissions) > command.MaxPermissions {
		r.refuse("the role %.100q has a name of over %d bytes, or over %d permissions", name, command.MaxKeyBytes, command.MaxPermissions)
		return nil
	}
	return r.put(kv.Roles.Key(string(name)), kv.Record{Value: kv.Encode(&role)})
}

func (r *reader) readUser(name, value []byte) error {
	var theirs authpb.User
	if err := proto.Unmarshal(value, &theirs); err != nil {
		return err
	}
	user := kv.User{Password: theirs.Password, NoPassword: theirs.Options.GetNoPassword()}
	for _, role := range slices.Sorted(slices.Values(theirs.Roles)) {
		user.Roles = append(user.Roles, kv.Membership{Role: role, Since: r.Revision})
	}
	if r.Users++; len(name) > command.MaxKeyBytes || len(user.Roles) > command.MaxRoles {
		r.refuse("the user %.100q has a name of over %d bytes, or over %d roles", name, command.MaxKeyBytes, command.MaxRoles)
		return nil
	}
	return r.put(kv.Users.Key(string(name)), kv.Record{Value: kv.Encode(&user)})
}

// writeTenants leaves out the cluster's tokens, since etcd has no use for their hashes.
func (w *writer) writeTenants() {
	tenancy := kv.TenancyIn(w.records)
	if tenancy.Closed {
		w.put(authBucket, []byte(authEnabled), []byte{1})
	}
	w.put(authBucket, []byte(authRevision), number(1))
	for k, record := range w.records.Range(kv.Roles.Key("").AsPrefix()) {
		_, name := k.Kind()
		role := &authpb.Role{Name: []byte(name)}
		for _, p := range kv.Decode[kv.Role](record).Permissions {
			access := authpb.Permission_READWRITE
			if !p.Write {
				access = authpb.Permission_READ
			} else if !p.Read {
				access = authpb.Permission_WRITE
			}
			role.KeyPermission = append(role.KeyPermission, &authpb.Permission{PermType: access, Key: []byte(p.Key), RangeEnd: []byte(p.End)})
		}
		w.putMessage(roleBucket, role.Name, role)
	}
	for k, record := range w.records.Range(kv.Users.Key("").AsPrefix()) {
		_, name := k.Kind()
		ours := kv.Decode[kv.User](record)
		if ours.Token != (kv.User{}).Token {
			continue
		}
		user := &authpb.User{Name: []byte(name), Password: ours.Password, Options: &authpb.UserAddOptions{NoPassword: ours.NoPassword}}
		for _, m := range ours.Roles {
			if tenancy.Holds(m, kv.Decode[kv.Role](w.records.Record(kv.Roles.Key(m.Role)))) {
				user.Roles = append(user.Roles, m.Role)
			}
		}
		w.putMessage(userBucket, user.Name, user)
	}
}
