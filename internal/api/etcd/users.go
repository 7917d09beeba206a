package etcd

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// errNoPassword is etcd's, which has no code for it.
var errNoPassword = status.Error(codes.Unknown, "auth: authentication failed, password was given for no password user")

type authService struct{ pb.UnimplementedAuthServer }

func (authService) Authenticate(ctx context.Context, r *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	c := callOf(ctx)
	if c.open() {
		return nil, rpctypes.ErrGRPCAuthNotEnabled
	}
	token, p := c.service.SignIn(ctx, r.Name, r.Password)
	if p == nil || p.Code != service.Unauthorized {
		return &pb.AuthenticateResponse{Header: c.presentHeader(), Token: token}, c.explain(p)
	}
	c.noteStranger(pb.Auth_Authenticate_FullMethodName)
	if u, _ := c.config.Tokens.User(r.Name); u != nil && u.NoPassword && u.Token == (kv.User{}).Token {
		return nil, errNoPassword
	}
	return nil, rpctypes.ErrGRPCAuthFailed
}

func (c *call) open() bool {
	_, open := c.config.Tokens.Anybody()
	return open
}

func (authService) AuthStatus(ctx context.Context, _ *pb.AuthStatusRequest) (*pb.AuthStatusResponse, error) {
	c := callOf(ctx)
	return &pb.AuthStatusResponse{Header: c.presentHeader(), Enabled: !c.open(), AuthRevision: uint64(max(c.config.Tokens.Revision(), 1))}, nil
}

// amend makes a change, unless the request has a flaw. Only a caller who may make it is told of that.
func (c *call) amend(a command.Amend, flaw error) (*pb.ResponseHeader, error) {
	if flaw != nil {
		_, p := c.service.Admin(c.caller, "amend")
		return nil, cmp.Or(c.explain(p), flaw)
	}
	answer, err := c.write(&a)
	return c.header(answer.Revision), err
}

// when returns err if the condition holds.
func when(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}

// inspect lets an unlimited caller read users and roles, and any caller its own.
func (c *call) inspect(what string, own bool) (*pb.ResponseHeader, error) {
	if !own {
		if _, p := c.service.Admin(c.caller, what); p != nil {
			return nil, c.explain(p)
		}
	}
	p := c.service.SyncFor(c.caller)
	return c.presentHeader(), c.explain(p)
}

func (authService) AuthEnable(ctx context.Context, _ *pb.AuthEnableRequest) (*pb.AuthEnableResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.CloseCluster}, nil)
	return &pb.AuthEnableResponse{Header: header}, err
}

func (authService) AuthDisable(ctx context.Context, _ *pb.AuthDisableRequest) (*pb.AuthDisableResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.OpenCluster}, nil)
	return &pb.AuthDisableResponse{Header: header}, err
}

// hash returns what is kept of a password, which a client may have hashed itself.
func (c *call) hash(name, password, hashed string) ([]byte, error) {
	admin, p := c.service.Admin(c.caller, "set_password")
	if p != nil {
		return nil, c.explain(p)
	}
	if password == "" && hashed != "" {
		hash, _ := base64.StdEncoding.DecodeString(hashed) // What is left of a bad one fails the check.
		return hash, c.explain(service.CheckHash(hash))
	}
	hash, p := admin.HashPassword(c.client, name, password)
	return hash, c.explain(p)
}

func (authService) UserAdd(ctx context.Context, r *pb.AuthUserAddRequest) (_ *pb.AuthUserAddResponse, err error) {
	c, user := callOf(ctx), kv.User{NoPassword: r.Options.GetNoPassword()}
	if !user.NoPassword {
		if user.Password, err = c.hash(r.Name, r.Password, r.HashedPassword); err != nil {
			return nil, err
		}
	}
	header, err := c.amend(command.Amend{Does: command.AddUser, Name: r.Name, User: user}, when(r.Name == "", rpctypes.ErrGRPCUserEmpty))
	return &pb.AuthUserAddResponse{Header: header}, err
}

func (authService) UserChangePassword(ctx context.Context, r *pb.AuthUserChangePasswordRequest) (_ *pb.AuthUserChangePasswordResponse, err error) {
	c, user := callOf(ctx), kv.User{}
	if r.Password != "" || r.HashedPassword != "" { // Without either, no password fits any more.
		if user.Password, err = c.hash(r.Name, r.Password, r.HashedPassword); err != nil {
			return nil, err
		}
	}
	header, err := c.amend(command.Amend{Does: command.SetPassword, Name: r.Name, User: user}, nil)
	return &pb.AuthUserChangePasswordResponse{Header: header}, err
}

func (authService) UserDelete(ctx context.Context, r *pb.AuthUserDeleteRequest) (*pb.AuthUserDeleteResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.DeleteUser, Name: r.Name}, nil)
	return &pb.AuthUserDeleteResponse{Header: header}, err
}

func (authService) UserGrantRole(ctx context.Context, r *pb.AuthUserGrantRoleRequest) (*pb.AuthUserGrantRoleResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.GrantRole, Name: r.User, Role: r.Role}, nil)
	return &pb.AuthUserGrantRoleResponse{Header: header}, err
}

func (authService) UserRevokeRole(ctx context.Context, r *pb.AuthUserRevokeRoleRequest) (*pb.AuthUserRevokeRoleResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.RevokeRole, Name: r.Name, Role: r.Role}, nil)
	return &pb.AuthUserRevokeRoleResponse{Header: header}, err
}

func (authService) UserGet(ctx context.Context, r *pb.AuthUserGetRequest) (*pb.AuthUserGetResponse, error) {
	c := callOf(ctx)
	header, err := c.inspect("user_get", c.caller.Replicated() && c.caller.Name == r.Name)
	if err != nil {
		return nil, err
	}
	u, roles := c.config.Tokens.User(r.Name)
	return &pb.AuthUserGetResponse{Header: header, Roles: roles}, when(u == nil, rpctypes.ErrGRPCUserNotFound)
}

func (authService) UserList(ctx context.Context, _ *pb.AuthUserListRequest) (*pb.AuthUserListResponse, error) {
	c := callOf(ctx)
	header, err := c.inspect("user_list", false)
	if err != nil {
		return nil, err
	}
	return &pb.AuthUserListResponse{Header: header, Users: c.config.Tokens.Names(kv.Users)}, nil
}

func (authService) RoleAdd(ctx context.Context, r *pb.AuthRoleAddRequest) (*pb.AuthRoleAddResponse, error) {
	header, err := callOf(ctx).amend(command.Amend{Does: command.AddRole, Name: r.Name}, when(r.Name == "", rpctypes.ErrGRPCRoleEmpty))
	return &pb.AuthRoleAddResponse{Header: header}, err
}

func (authService) RoleDelete(ctx context.Context, r *pb.AuthRoleDeleteRequest) (*pb.AuthRoleDeleteResponse, error) {
	c := callOf(ctx)
	header, err := c.amend(command.Amend{Does: command.DeleteRole, Name: r.Role}, when(r.Role == kv.RootRole && !c.open(), rpctypes.ErrGRPCInvalidAuthMgmt))
	return &pb.AuthRoleDeleteResponse{Header: header}, err
}

// accesses is what each of etcd's types of permission allows.
var accesses = [...]kv.Permission{
	authpb.Permission_READ: {Read: true}, authpb.Permission_WRITE: {Write: true}, authpb.Permission_READWRITE: {Read: true, Write: true},
}

func permissionOf(perm *authpb.Permission) (p kv.Permission, flaw error) {
	if perm == nil {
		return p, rpctypes.ErrGRPCPermissionNotGiven
	}
	if uint(perm.PermType) >= uint(len(accesses)) {
		return p, rpctypes.ErrGRPCInvalidAuthMgmt
	}
	p = accesses[perm.PermType]
	p.Key, p.End = string(perm.Key), string(perm.RangeEnd)
	return p, when(p.Key == "" || p.End != "" && p.End != kv.Unbounded && p.End <= p.Key, rpctypes.ErrGRPCInvalidAuthMgmt)
}

func (authService) RoleGrantPermission(ctx context.Context, r *pb.AuthRoleGrantPermissionRequest) (*pb.AuthRoleGrantPermissionResponse, error) {
	p, flaw := permissionOf(r.Perm)
	header, err := callOf(ctx).amend(command.Amend{Does: command.GrantPermission, Name: r.Name, Permission: p}, flaw)
	return &pb.AuthRoleGrantPermissionResponse{Header: header}, err
}

func (authService) RoleRevokePermission(ctx context.Context, r *pb.AuthRoleRevokePermissionRequest) (*pb.AuthRoleRevokePermissionResponse, error) {
	p := kv.Permission{Key: string(r.Key), End: string(r.RangeEnd)}
	header, err := callOf(ctx).amend(command.Amend{Does: command.RevokePermission, Name: r.Role, Permission: p}, nil)
	return &pb.AuthRoleRevokePermissionResponse{Header: header}, err
}

func (authService) RoleGet(ctx context.Context, r *pb.AuthRoleGetRequest) (*pb.AuthRoleGetResponse, error) {
	c := callOf(ctx)
	header, err := c.inspect("role_get", c.caller.HasRole(r.Role))
	if err != nil {
		return nil, err
	}
	role, response := c.config.Tokens.Role(r.Role), &pb.AuthRoleGetResponse{Header: header}
	if role == nil {
		return nil, rpctypes.ErrGRPCRoleNotFound
	}
	permissions := role.Permissions
	if r.Role == kv.RootRole {
		permissions = kv.Permissions{{End: kv.Unbounded, Read: true, Write: true}}
	}
	for _, p := range permissions {
		kind := slices.Index(accesses[:], kv.Permission{Read: p.Read, Write: p.Write})
		response.Perm = append(response.Perm, &authpb.Permission{PermType: authpb.Permission_Type(kind), Key: []byte(p.Key), RangeEnd: []byte(p.End)})
	}
	return response, nil
}

func (authService) RoleList(ctx context.Context, _ *pb.AuthRoleListRequest) (*pb.AuthRoleListResponse, error) {
	c := callOf(ctx)
	header, err := c.inspect("role_list", false)
	if err != nil {
		return nil, err
	}
	return &pb.AuthRoleListResponse{Header: header, Roles: c.config.Tokens.Names(kv.Roles)}, nil
}
