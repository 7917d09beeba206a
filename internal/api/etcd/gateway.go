package etcd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	goruntime "runtime"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/api/v3/version"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// maxJSONBytes is the largest request in base64.
	maxJSONBytes = maxRequestBytes / 3 * 4
	// maxJSONObjects are those of the largest transaction. They are counted before they take memory.
	maxJSONObjects = 1 + 2*command.MaxTxnTotal
	// maxMakers is how many large answers are turned into JSON at once.
	maxMakers = 4
)

// Handler serves what comes to the same port as plain HTTP: etcd's JSON gateway, and its probes.
func (s *Server) Handler() *http.ServeMux {
	// While every core has work, Go looks at the network only every 10 ms, and heartbeats wait.
	makers := min(maxMakers, max(1, goruntime.GOMAXPROCS(0)/2))
	g := &gateway{Server: s, routes: make(map[string]route), makers: budget.Pool{Size: makers}}
	register(g)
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
	routes map[string]route
	// makers are the turns at a piece of a large answer. Among the scans, each piece would wait for a slice of every one.
	makers budget.Pool
}

// A route is a method, which serves even a single call as a stream.
type route struct {
	method protoreflect.MethodDescriptor
	serve  func(grpc.ServerStream) error
}

// RegisterService serves each method at the paths that etcd's API declares for it.
func (g *gateway) RegisterService(desc *grpc.ServiceDesc, impl any) {
	declared, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(desc.ServiceName)) // Its package has registered it.
	add := func(name string, serve func(grpc.ServerStream) error) {
		method := declared.(protoreflect.ServiceDescriptor).Methods().ByName(protoreflect.Name(name))
		first := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
		for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
			g.routes[rule.GetPost()] = route{method, serve}
		}
	}
	for _, m := range desc.Methods {
		add(m.MethodName, func(stream grpc.ServerStream) error {
			answer, err := m.Handler(impl, stream.Context(), stream.RecvMsg, g.serveCall)
			if err != nil {
				return err
			}
			return stream.SendMsg(answer)
		})
	}
	for _, m := range desc.Streams {
		info := &grpc.StreamServerInfo{FullMethod: "/" + desc.ServiceName + "/" + m.StreamName}
		add(m.StreamName, func(stream grpc.ServerStream) error { return g.serveStream(impl, stream, info, m.Handler) })
	}
}

var (
	requestJSON = &runtime.JSONPb{UnmarshalOptions: protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 4 * service.MaxNesting}}
	// headerRules say which headers are a call's metadata.
	headerRules = runtime.NewServeMux()
)

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	memory := g.config.Limits.BodyBytes.Loan("")
	defer memory.Repay()
	var body []byte
	p := g.config.Screen(r)
	if p == nil { // A stream's requests come all at once too, which no deadline then cuts short.
		body, p = g.config.ReadBody(r, maxJSONBytes, &memory)
	}
	// An entry has two objects, and any level of nesting takes as much of the decoder's stack as one.
	opened := min(bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")), 2*maxJSONObjects)
	if p == nil && !memory.Hold(2*len(body)+opened*entryBytes/2) {
		p = service.NoRoom(&memory)
	}
	life, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	from := &peer.Peer{AuthInfo: &origin{addr: r.RemoteAddr, tls: r.TLS, life: life, hangUp: hangUp, admit: func(caller string) bool {
		return door.Admit(r, caller) && memory.PassTo(caller)
	}}}
	ctx, err := runtime.AnnotateIncomingContext(peer.NewContext(life, from), headerRules, r, "")
	route := g.routes[strings.Replace(r.URL.Path, "/v3beta/", "/v3/", 1)]
	x := &exchange{w: w, turn: g.makers.Loan(""), method: route.method, requests: requestJSON.NewDecoder(bytes.NewReader(body))}
	if decoder := x.requests; opened > 4*fewEntries {
		x.requests = runtime.DecoderFunc(func(into any) (err error) {
			g.inTurn("", func() { err = decoder.Decode(into) })
			return err
		})
	}
	if p != nil {
		err = g.explainRefusal(r, p)
		w.Header().Set("Connection", "close")
	} else if err == nil {
		err = route.check(r, body)
	}
	if err != nil {
		g.count(err)
		x.fail(err, false)
		return
	}
	x.ctx = grpc.NewContextWithServerTransportStream(ctx, &x.metadata)
	if err := route.serve(x); err != nil {
		x.fail(err, route.method.IsStreamingServer())
	}
}

// check finds what would be decoded at too great a cost, or too late to be refused.
func (rt route) check(r *http.Request, body []byte) error {
	switch {
	case rt.method == nil:
		return status.Error(codes.NotFound, "Not Found")
	case r.Method != http.MethodPost:
		return status.Error(codes.Unimplemented, "Method Not Allowed")
	case rt.method.Name() == "Txn" && bytes.Count(body, []byte("{")) > maxJSONObjects:
		return rpctypes.ErrGRPCTooManyOps
	}
	for requests := requestJSON.NewDecoder(bytes.NewReader(body)); rt.method.IsStreamingClient(); {
		if err := requests.Decode(dynamicpb.NewMessage(rt.method.Input())); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return detailed(codes.InvalidArgument, fmt.Sprintf("a request in the body is not valid (%.200v); send JSON objects, with keys in base64", err))
		}
	}
	return nil
}

func (g *gateway) explainRefusal(r *http.Request, p *service.Problem) error {
	if p.Code == service.Forbidden { // No client of etcd expects this one, so it can have its reason.
		g.config.Trail.Refused(auth.Nobody().From(r.RemoteAddr), audit.Call{Action: r.Method, Subject: "/v3/", Outcome: string(p.Code)})
		g.config.Count(p)
		return detailed(codes.PermissionDenied, p.Detail)
	}
	return (&call{Server: g.Server, service: g.config.Service, client: r.Context()}).explain(p)
}

// An exchange is an HTTP request as the stream that a handler sees.
type exchange struct {
	grpc.ServerStream
	ctx      context.Context
	w        http.ResponseWriter
	method   protoreflect.MethodDescriptor
	requests runtime.Decoder
	answered bool
	// turn is an empty loan, for the making of large answers.
	turn     budget.Loan
	metadata runtime.ServerTransportStream
}

func (x *exchange) Context() context.Context { return x.ctx }

// RecvMsg takes an empty body for a single request without fields.
func (x *exchange) RecvMsg(into any) error {
	switch err := x.requests.Decode(into); {
	case err == nil, x.method.IsStreamingClient():
		return err
	case errors.Is(err, io.EOF):
		return nil
	default:
		return status.Error(codes.InvalidArgument, err.Error())
	}
}

func (x *exchange) SendMsg(answer any) error {
	data, err := codec{}.Marshal(answer)
	if err != nil {
		return err
	}
	defer data.Free()
	x.answered = true
	x.w.Header().Set("Content-Type", "application/json")
	out := &pacedWriter{to: x.w, turn: x.turn}
	defer out.turn.Repay()
	if !x.method.IsStreamingServer() {
		return writeJSON(out, "", x.method.Output(), data, "")
	}
	err = writeJSON(out, `{"result":`, x.method.Output(), data, "}\n")
	out.turn.Repay()
	return cmp.Or(err, http.NewResponseController(x.w).Flush())
}

// fail gives an error the fields of etcd 3.5 beside those of later releases.
func (x *exchange) fail(err error, streaming bool) {
	s := status.Convert(err)
	code := runtime.HTTPStatusFromCode(s.Code())
	body := map[string]any{"code": s.Code(), "message": s.Message(), "error": s.Message()}
	if streaming {
		body = map[string]any{"error": map[string]any{
			"code": s.Code(), "message": s.Message(), "grpc_code": s.Code(), "http_code": code, "http_status": http.StatusText(code),
		}}
	} else if s.Code() == codes.Unauthenticated {
		x.w.Header().Set("WWW-Authenticate", s.Message())
	}
	if cause := x.metadata.Trailer()[causeKey]; cause != nil {
		body["cause"] = cause[0]
	}
	if x.answered {
		_ = json.NewEncoder(x.w).Encode(body) // It fails if the client has gone.
	} else {
		respond(x.w, code, body)
	}
}
