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
	// admit reports whether a caller has room for the connection.
	admit func(caller string) bool
}

// AuthType makes an origin what gRPC keeps with a connection.
func (*origin) AuthType() string { return "door" }

// doorCredentials tell gRPC of the handshake that the door has made.
type doorCredentials struct{}

func (doorCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := conn.(*door.GRPCConn)
	return c, &origin{addr: c.RemoteAddr().String(), tls: c.TLS(), life: c.Life(), hangUp: func() { c.Close() }, admit: c.Admit}, nil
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
	pb.Auth_AuthStatus_FullMethodName:          true,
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
	// As on etcd, AuthStatus needs no token, but tells of one that is no longer valid.
	case public[method] && (method != pb.Auth_AuthStatus_FullMethodName || !errors.Is(err, rpctypes.ErrGRPCInvalidAuthToken)):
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

func (c *call) identify(ctx context.Context) (auth.Caller, error) {
	token := cmp.Or(metadatum(ctx, rpctypes.TokenFieldNameGRPC), metadatum(ctx, rpctypes.TokenFieldNameSwagger))
	switch caller, err := c.service.Identify(strings.TrimPrefix(token, "Bearer "), c.origin.tls); {
	case errors.Is(err, service.ErrNoToken):
		return caller, rpctypes.ErrGRPCUserEmpty
	case errors.Is(err, service.ErrUnknownName):
		return caller, rpctypes.ErrGRPCPermissionDenied
	case errors.Is(err, service.ErrUnknownToken):
		return caller, rpctypes.ErrGRPCInvalidAuthToken
	default:
		return caller, c.explain(service.ProblemOf(err))
	}
}
