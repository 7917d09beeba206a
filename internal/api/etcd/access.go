package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// An origin is where calls come from: a gRPC connection, or one request to the gateway.
type origin struct {
	addr string
	// tls is nil without TLS.
	tls *tls.ConnectionState
	// life ends when the client has gone, or with hangUp.
	life   context.Context
	hangUp func()
}

// AuthType makes an origin what gRPC keeps with a connection.
func (*origin) AuthType() string { return "door" }

// doorCredentials tell gRPC of the handshake that the door has made.
type doorCredentials struct{}

func (doorCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := conn.(*door.GRPCConn)
	return c, &origin{addr: c.RemoteAddr().String(), tls: c.TLS(), life: c.Life(), hangUp: func() { c.Close() }}, nil
}

func (doorCredentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (doorCredentials) Info() credentials.ProtocolInfo            { return credentials.ProtocolInfo{} }
func (c doorCredentials) Clone() credentials.TransportCredentials { return c }
func (doorCredentials) OverrideServerName(string) error           { return errors.ErrUnsupported }

// public has the methods that need no token. Patroni lists the members before it signs in.
var public = map[string]bool{
	pb.Auth_Authenticate_FullMethodName:        true,
	pb.Cluster_MemberList_FullMethodName:       true,
	grpc_health_v1.Health_Check_FullMethodName: true,
	grpc_health_v1.Health_Watch_FullMethodName: true,
}

func (c *call) admit(ctx context.Context, method string) error {
	caller, err := c.identify(ctx)
	switch {
	case err == nil:
		c.caller = caller.From(c.origin.addr)
		c.config.Trail.Count(c.caller, 1)
	case public[method]:
		c.caller = auth.Nobody().From(c.origin.addr)
	default:
		c.noteStranger(method)
		return err
	}
	return nil
}

func (c *call) noteStranger(method string) {
	c.config.Trail.Refused(auth.Nobody().From(c.origin.addr), audit.Call{Action: method, Outcome: string(service.Unauthorized)})
}

// identify prefers a token to a certificate, which a proxy sends unasked.
func (c *call) identify(ctx context.Context) (auth.Caller, error) {
	tokens, secure := c.config.Tokens, c.origin.tls
	if anybody, open := tokens.Anybody(); open {
		return anybody, nil
	}
	token := cmp.Or(metadatum(ctx, rpctypes.TokenFieldNameGRPC), metadatum(ctx, rpctypes.TokenFieldNameSwagger))
	switch {
	case token != "":
		if caller, ok := tokens.ByToken(strings.TrimPrefix(token, "Bearer ")); ok {
			return caller, nil
		}
		return auth.Caller{}, rpctypes.ErrGRPCInvalidAuthToken
	case secure != nil && len(secure.VerifiedChains) > 0:
		if caller, ok := tokens.ByCertificate(secure.VerifiedChains[0][0].Subject.CommonName); ok {
			return caller, nil
		}
		return auth.Caller{}, rpctypes.ErrGRPCPermissionDenied
	}
	return auth.Caller{}, rpctypes.ErrGRPCUserEmpty
}

type authService struct{ pb.UnimplementedAuthServer }

// Authenticate answers with the token itself, which every node knows, and which ends when it is
// revoked. A token without a name goes by any.
func (authService) Authenticate(ctx context.Context, r *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	c := callOf(ctx)
	if _, open := c.config.Tokens.Anybody(); open {
		return nil, rpctypes.ErrGRPCAuthNotEnabled
	}
	if caller, ok := c.config.Tokens.ByToken(r.Password); !ok || cmp.Or(caller.Name, r.Name) != r.Name {
		c.noteStranger(pb.Auth_Authenticate_FullMethodName)
		return nil, rpctypes.ErrGRPCAuthFailed
	}
	return &pb.AuthenticateResponse{Header: c.presentHeader(), Token: r.Password}, nil
}

func (authService) AuthStatus(ctx context.Context, _ *pb.AuthStatusRequest) (*pb.AuthStatusResponse, error) {
	c := callOf(ctx)
	_, open := c.config.Tokens.Anybody()
	return &pb.AuthStatusResponse{Header: c.presentHeader(), Enabled: !open, AuthRevision: 1}, nil
}
