package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb/gw"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	electiongw "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb/gw"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	lockgw "go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb/gw"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	// maxJSONBytes is the largest request in base64.
	maxJSONBytes = maxRequestBytes / 3 * 4
	// maxJSONObjects are those of the largest transaction. They are counted before they take memory.
	maxJSONObjects = 1 + 2*command.MaxTxnTotal
)

// Handler serves what comes to the same port as plain HTTP: etcd's JSON gateway, and its probes.
func (s *Server) Handler() http.Handler {
	g := &gateway{Server: s, mux: runtime.NewServeMux(runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler))}
	ctx, conn := context.Background(), newLoopback(s)
	err := errors.Join(
		gw.RegisterKVHandlerClient(ctx, g.mux, pb.NewKVClient(conn)),
		gw.RegisterWatchHandlerClient(ctx, g.mux, pb.NewWatchClient(conn)),
		gw.RegisterLeaseHandlerClient(ctx, g.mux, pb.NewLeaseClient(conn)),
		gw.RegisterClusterHandlerClient(ctx, g.mux, pb.NewClusterClient(conn)),
		gw.RegisterMaintenanceHandlerClient(ctx, g.mux, pb.NewMaintenanceClient(conn)),
		gw.RegisterAuthHandlerClient(ctx, g.mux, pb.NewAuthClient(conn)),
		lockgw.RegisterLockHandlerClient(ctx, g.mux, v3lockpb.NewLockClient(conn)),
		electiongw.RegisterElectionHandlerClient(ctx, g.mux, v3electionpb.NewElectionClient(conn)),
	)
	if err != nil {
		invariant.Broken("the gateway's routes cannot be registered: %v", err)
	}
	routes := http.NewServeMux()
	routes.Handle("/v3/", g)
	routes.Handle("/v3beta/", g)
	routes.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, http.StatusOK, version.Versions{Server: version.Version, Cluster: clusterVersion, Storage: clusterVersion})
	})
	s.routeProbes(routes)
	return routes
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // It fails if the client has gone.
}

// A gateway turns JSON into calls of the gRPC services, under the HTTP client's own identity.
type gateway struct {
	*Server
	mux *runtime.ServeMux
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	memory := g.config.Limits.BodyBytes.Loan()
	defer memory.Repay()
	var body []byte
	p := g.config.Screen(r)
	if p == nil { // A stream's requests come all at once too, which no deadline then cuts short.
		body, p = httpapi.ReadBody(r, maxJSONBytes, &memory)
	}
	if p != nil {
		g.refuse(w, g.explainRefusal(r, p))
		return
	}
	if rest, old := strings.CutPrefix(r.URL.Path, "/v3beta/"); old {
		r.URL.Path = "/v3/" + rest
	}
	if err := checkBody(r.URL.Path, body); err != nil {
		g.refuse(w, err)
		return
	}
	life, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	r = r.WithContext(peer.NewContext(life, &peer.Peer{AuthInfo: &origin{addr: r.RemoteAddr, tls: r.TLS, life: life, hangUp: hangUp}}))
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Del("Content-Type") // curl calls JSON a form, which the library would parse.
	g.mux.ServeHTTP(w, r)
}

// checkBody finds what the library would decode at too great a cost, or would not answer.
func checkBody(path string, body []byte) error {
	switch {
	case path == "/v3/watch":
		return checkStream(body, new(pb.WatchRequest))
	case path == "/v3/lease/keepalive":
		return checkStream(body, new(pb.LeaseKeepAliveRequest))
	case strings.HasPrefix(path, "/v3/kv/") && bytes.Count(body, []byte("{")) > maxJSONObjects:
		return rpctypes.ErrGRPCTooManyOps
	}
	return nil
}

func checkStream(body []byte, request proto.Message) error {
	for decoder := marshaler.NewDecoder(bytes.NewReader(body)); ; {
		if err := decoder.Decode(request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return detailed(codes.InvalidArgument, fmt.Sprintf("a request in the body is not valid (%.200v); send JSON objects, with keys in base64", err))
		}
	}
}

func (g *gateway) explainRefusal(r *http.Request, p *service.Problem) error {
	if p.Code == service.Forbidden { // No client of etcd expects this one, so it can have its reason.
		g.config.Trail.Refused(auth.Nobody().From(r.RemoteAddr), audit.Call{Action: r.Method, Subject: "/v3/", Outcome: string(p.Code)})
		g.config.Count(p)
		return detailed(codes.PermissionDenied, p.Detail)
	}
	return (&call{Server: g.Server, service: g.config.Service, client: r.Context()}).explain(p)
}

func (g *gateway) refuse(w http.ResponseWriter, err error) {
	g.count(err)
	w.Header().Set("Connection", "close")
	respond(w, runtime.HTTPStatusFromCode(status.Code(err)), callError(status.Convert(err).Proto()))
}

// errorMarshaler gives errors the fields of etcd 3.5 beside those of later releases.
type errorMarshaler struct{ *runtime.JSONPb }

var marshaler = errorMarshaler{&runtime.JSONPb{
	MarshalOptions: protojson.MarshalOptions{UseProtoNames: true}, UnmarshalOptions: protojson.UnmarshalOptions{DiscardUnknown: true},
}}

type errorFields struct {
	Code    int32  `json:"code"`
	Message string `json:"message"`
	// Error is set for a call, and the others for a stream.
	Error      string `json:"error,omitempty"`
	GRPCCode   int32  `json:"grpc_code,omitempty"`
	HTTPCode   int    `json:"http_code,omitempty"`
	HTTPStatus string `json:"http_status,omitempty"`
}

func callError(s *spb.Status) errorFields {
	return errorFields{Code: s.Code, Message: s.Message, Error: s.Message}
}

func (m errorMarshaler) Marshal(v any) ([]byte, error) {
	switch v := v.(type) {
	case *spb.Status:
		return json.Marshal(callError(v))
	case map[string]proto.Message:
		if s, failed := v["error"].(*spb.Status); failed {
			code := runtime.HTTPStatusFromCode(codes.Code(s.Code))
			return json.Marshal(map[string]errorFields{
				"error": {Code: s.Code, Message: s.Message, GRPCCode: s.Code, HTTPCode: code, HTTPStatus: http.StatusText(code)},
			})
		}
	}
	return m.JSONPb.Marshal(v)
}
