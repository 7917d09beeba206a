//go:build linux

package conformance

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// A realm is etcd or Latchkey, with the token that each user has got from it.
type realm struct {
	ctx    context.Context
	nodes  []*grpc.ClientConn
	tokens map[string]string
}

// newRealm does without etcd's client, which would repeat a call that lacks a token.
func newRealm(t *testing.T, addrs ...string) realm {
	r := realm{ctx: t.Context(), tokens: make(map[string]string)}
	for _, addr := range addrs {
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		r.nodes = append(r.nodes, conn)
	}
	return r
}

// An errand is a call, and a blank for its answer.
type errand struct {
	method          string
	request, answer proto.Message
}

// run returns what the call comes to, without all that may rightly differ.
func (r realm) run(turn int, by string, e errand) string {
	ctx, answer := r.ctx, proto.Clone(e.answer)
	if token := r.tokens[by]; token != "" && e.method != pb.Auth_Authenticate_FullMethodName {
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
	}
	if err := r.nodes[turn%len(r.nodes)].Invoke(ctx, e.method, e.request, answer); err != nil {
		return err.Error()
	}
	switch a := answer.(type) {
	case *pb.AuthenticateResponse:
		r.tokens[e.request.(*pb.AuthenticateRequest).Name] = a.Token
	case *pb.AuthDisableResponse:
		clear(r.tokens)
	case *pb.AuthStatusResponse:
		return fmt.Sprint("ok ", a.Enabled)
	case *pb.AuthUserGetResponse:
		return fmt.Sprint("ok ", a.Roles)
	case *pb.AuthUserListResponse:
		return fmt.Sprint("ok ", a.Users)
	case *pb.AuthRoleGetResponse:
		return fmt.Sprint("ok ", a.Perm)
	case *pb.AuthRoleListResponse:
		return fmt.Sprint("ok ", a.Roles)
	case *pb.RangeResponse:
		return fmt.Sprint("ok ", a.Count)
	}
	return "ok"
}

// hashed returns e with a cheap hash in the place of a password that it sets. Else a run would be little but bcrypt.
func (e errand) hashed(t *testing.T) errand {
	hash := func(password string) (string, string) {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		must(t, err)
		return "", base64.StdEncoding.EncodeToString(hash)
	}
	e.request = proto.Clone(e.request)
	switch r := e.request.(type) {
	case *pb.AuthUserAddRequest:
		r.Password, r.HashedPassword = hash(r.Password)
	case *pb.AuthUserChangePasswordRequest:
		r.Password, r.HashedPassword = hash(r.Password)
	}
	return e
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// randomErrand keeps root able to sign in, so that no run ends locked out.
func randomErrand(random *rand.Rand) errand {
	user, role := pick(random, "ann", "ann", "bob", "bob", "root", ""), pick(random, "r", "r", "s", "s", "root", "")
	key, end := []byte(pick(random, "a", "b", "c", "\x00")), []byte(pick(random, "", "", "b", "c", "d", "\x00"))
	password, previous := pick(random, "pw", "pw", "pw", "other"), random.IntN(3) == 0
	// Each key has one end, since etcd may add a second permission for a span that shares its key with another.
	span := pick(random, [2]string{"a"}, [2]string{"b", "d"}, [2]string{"c", "\x00"}, [2]string{"\x00", "b"}, [2]string{"d", "a"}, [2]string{})
	perm := &authpb.Permission{PermType: authpb.Permission_Type(random.IntN(3)), Key: []byte(span[0]), RangeEnd: []byte(span[1])}
	other := pick(random, "ann", "bob", "")
	if user == "root" {
		password = "pw"
	}
	put := &pb.PutRequest{Key: key, PrevKv: previous}
	switch n := random.IntN(100); {
	case n < 2:
		return errand{pb.Auth_AuthEnable_FullMethodName, new(pb.AuthEnableRequest), new(pb.AuthEnableResponse)}
	case n < 3 && previous:
		return errand{pb.Auth_AuthDisable_FullMethodName, new(pb.AuthDisableRequest), new(pb.AuthDisableResponse)}
	case n < 4:
		return errand{pb.Auth_AuthStatus_FullMethodName, new(pb.AuthStatusRequest), new(pb.AuthStatusResponse)}
	case n < 12:
		return errand{pb.Auth_Authenticate_FullMethodName, &pb.AuthenticateRequest{Name: user, Password: password}, new(pb.AuthenticateResponse)}
	case n < 16:
		options := &authpb.UserAddOptions{NoPassword: user == "bob" && previous}
		return errand{pb.Auth_UserAdd_FullMethodName, &pb.AuthUserAddRequest{Name: user, Password: password, Options: options}, new(pb.AuthUserAddResponse)}
	case n < 17:
		return errand{pb.Auth_UserDelete_FullMethodName, &pb.AuthUserDeleteRequest{Name: user}, new(pb.AuthUserDeleteResponse)}
	case n < 18:
		return errand{pb.Auth_UserChangePassword_FullMethodName, &pb.AuthUserChangePasswordRequest{Name: other, Password: password}, new(pb.AuthUserChangePasswordResponse)}
	case n < 26:
		if role == "root" && !previous {
			user = "root"
		}
		return errand{pb.Auth_UserGrantRole_FullMethodName, &pb.AuthUserGrantRoleRequest{User: user, Role: role}, new(pb.AuthUserGrantRoleResponse)}
	case n < 30:
		return errand{pb.Auth_UserRevokeRole_FullMethodName, &pb.AuthUserRevokeRoleRequest{Name: user, Role: role}, new(pb.AuthUserRevokeRoleResponse)}
	case n < 35:
		return errand{pb.Auth_UserGet_FullMethodName, &pb.AuthUserGetRequest{Name: cmp.Or(user, "nobody")}, new(pb.AuthUserGetResponse)}
	case n < 36:
		return errand{pb.Auth_UserList_FullMethodName, new(pb.AuthUserListRequest), new(pb.AuthUserListResponse)}
	case n < 41:
		return errand{pb.Auth_RoleAdd_FullMethodName, &pb.AuthRoleAddRequest{Name: role}, new(pb.AuthRoleAddResponse)}
	case n < 43:
		return errand{pb.Auth_RoleDelete_FullMethodName, &pb.AuthRoleDeleteRequest{Role: role}, new(pb.AuthRoleDeleteResponse)}
	case n < 53:
		perm = pick(random, perm, perm, perm, perm, perm, perm, nil)
		return errand{pb.Auth_RoleGrantPermission_FullMethodName, &pb.AuthRoleGrantPermissionRequest{Name: role, Perm: perm}, new(pb.AuthRoleGrantPermissionResponse)}
	case n < 60:
		request := &pb.AuthRoleRevokePermissionRequest{Role: role, Key: perm.Key, RangeEnd: perm.RangeEnd}
		return errand{pb.Auth_RoleRevokePermission_FullMethodName, request, new(pb.AuthRoleRevokePermissionResponse)}
	case n < 66:
		return errand{pb.Auth_RoleGet_FullMethodName, &pb.AuthRoleGetRequest{Role: role}, new(pb.AuthRoleGetResponse)}
	case n < 67:
		return errand{pb.Auth_RoleList_FullMethodName, new(pb.AuthRoleListRequest), new(pb.AuthRoleListResponse)}
	case n < 77:
		return errand{pb.KV_Put_FullMethodName, put, new(pb.PutResponse)}
	case n < 88:
		return errand{pb.KV_Range_FullMethodName, &pb.RangeRequest{Key: key, RangeEnd: end}, new(pb.RangeResponse)}
	case n < 95:
		return errand{pb.KV_DeleteRange_FullMethodName, &pb.DeleteRangeRequest{Key: key, RangeEnd: end, PrevKv: previous}, new(pb.DeleteRangeResponse)}
	}
	txn := &pb.TxnRequest{Compare: []*pb.Compare{{Key: []byte("b")}}, Failure: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: put}}}}
	return errand{pb.KV_Txn_FullMethodName, txn, new(pb.TxnResponse)}
}

func TestRandomCallsOfUsersGetEtcdsAnswers(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, said := rand.New(rand.NewPCG(seed, 0)), make(map[string]bool)
			theirs, ours := newRealm(t, startEtcd(t)), newRealm(t, startCluster(t).addrs("")...)
			for i := range *calls {
				by, e := pick(random, "root", "root", "root", "ann", "ann", "bob", "nobody"), randomErrand(random)
				want := theirs.run(i, by, e)
				if i%16 != 0 {
					e = e.hashed(t)
				}
				got := ours.run(i, by, e)
				if said[want] = true; got != want {
					t.Fatalf("call %d, by %s: %s %v\ngot  %s\nwant %s", i, by, e.method, e.request, got, want)
				}
			}
			for _, err := range []error{rpctypes.ErrGRPCPermissionDenied, rpctypes.ErrGRPCUserEmpty, rpctypes.ErrGRPCAuthFailed, rpctypes.ErrGRPCInvalidAuthMgmt} {
				if !said[err.Error()] {
					t.Errorf("no call has come to %v", err)
				}
			}
		})
	}
}
