package etcd

import (
	"context"
	"path"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// A call is one request or one stream, from a caller that has been admitted.
type call struct {
	*Server
	service *service.Service
	origin  *origin
	caller  auth.Caller
	// client ends when the client gives the call up, and with the call.
	client context.Context
	// needsLeader is set if the client would rather fail than wait on a node that is cut off.
	needsLeader bool
	// written is set while a change that the call has made to a key stands.
	written bool
	// body is what the request has borrowed. The answer under way has borrowed memory for its
	// message, and has its keys in spool.
	body, memory budget.Loan
	spool        *service.Spool
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// begin admits a call, and returns the context for its handler.
func (s *Server) begin(ctx context.Context, method string) (context.Context, *call, error) {
	from, _ := peer.FromContext(ctx)
	c := &call{
		Server: s, service: s.config.Service, origin: from.AuthInfo.(*origin), client: ctx,
		needsLeader: metadatum(ctx, rpctypes.MetadataRequireLeaderKey) == rpctypes.MetadataHasLeader,
	}
	if err := c.admit(ctx, method); err != nil {
		return nil, nil, err
	}
	if !c.origin.admit(c.caller.Name) {
		c.origin.hangUp()
		return nil, nil, c.explain(service.Overloaded.Because("this caller has its share of this node's connections, or of the memory for them; try another node"))
	}
	c.body, c.memory = s.config.Limits.BodyBytes.Loan(c.caller.Name), s.config.Limits.AnswerBytes.Loan(c.caller.Name)
	if err := unimplemented(method); err != nil {
		return nil, nil, err
	}
	if c.needsLeader && c.service.CutOff() {
		return nil, nil, rpctypes.ErrGRPCNoLeader
	}
	return context.WithValue(ctx, callKey{}, c), c, nil
}

func metadatum(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (s *Server) serveCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (answer any, err error) {
	began := time.Now()
	defer func() { s.count(err) }()
	ctx, c, err := s.begin(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	if !c.body.Hold(proto.Size(request.(proto.Message))) {
		return nil, c.explain(service.NoRoom(&c.body))
	}
	defer c.body.Repay()
	defer func() { err = c.confess(err) }()
	answer, err = handler(ctx, request)
	c.observe(path.Base(info.FullMethod), request, err, time.Since(began))
	if err != nil {
		c.forget()
		return nil, err
	}
	p := parcelOf(answer)
	size := proto.Size(p.message)
	if !c.memory.Hold(size) {
		c.forget()
		return nil, c.explain(service.NoRoom(&c.memory))
	}
	if p.spool = c.takeSpool(); size+p.fieldBytes() <= budget.SmallBytes && !p.spool.Mapped() {
		p.spool.Close()
		c.forget()
		return p, nil
	}
	p.seal = c.newSeal(p, true, c.forget)
	return p, nil
}

func (s *Server) serveStream(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer func() { s.count(err) }()
	ctx, c, err := s.begin(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	defer c.forget()
	return handler(impl, &admittedStream{ServerStream: stream, ctx: ctx})
}

// takeSpool passes the duty to close it on.
func (c *call) takeSpool() (spool *service.Spool) {
	spool, c.spool = c.spool, nil
	return spool
}

// forget gives back the memory of an answer that has been sent, or that will not be.
func (c *call) forget() {
	c.memory.Repay()
	c.takeSpool().Close()
}

// receive passes a stream's requests on, with room for so many, and closes the channel after the
// last. The client may close its side and go on reading. If the stream breaks, its context ends.
func receive[Request any](ctx context.Context, next func() (*Request, error), room int) <-chan *Request {
	requests := make(chan *Request, room)
	go func() {
		defer close(requests)
		for request, err := next(); err == nil; request, err = next() {
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	return requests
}
