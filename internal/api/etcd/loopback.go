package etcd

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A loopback is the gateway's connection to the services. It calls their handlers itself, with the
// context of the HTTP request. So a call is admitted as its HTTP client's, and an answer stays
// charged until that client has it.
type loopback struct {
	s       *Server
	calls   map[string]func(context.Context, func(any) error) (any, error)
	streams map[string]func(grpc.ServerStream) error
}

func newLoopback(s *Server) *loopback {
	l := &loopback{s, make(map[string]func(context.Context, func(any) error) (any, error)), make(map[string]func(grpc.ServerStream) error)}
	register(l)
	return l
}

func (l *loopback) RegisterService(desc *grpc.ServiceDesc, impl any) {
	for _, m := range desc.Methods {
		l.calls["/"+desc.ServiceName+"/"+m.MethodName] = func(ctx context.Context, decode func(any) error) (any, error) {
			return m.Handler(impl, ctx, decode, l.s.serveCall)
		}
	}
	for _, m := range desc.Streams {
		info := &grpc.StreamServerInfo{FullMethod: "/" + desc.ServiceName + "/" + m.StreamName}
		l.streams[info.FullMethod] = func(stream grpc.ServerStream) error { return l.s.serveStream(impl, stream, info, m.Handler) }
	}
}

// arriving returns the context of a call as its handler sees it.
func arriving(ctx context.Context) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	return metadata.NewIncomingContext(ctx, md)
}

func copyMessage(to, from any) error {
	proto.Merge(to.(proto.Message), from.(proto.Message))
	return nil
}

// Invoke leaves the answer's buffers unfreed. Its memory is given back when the HTTP request ends.
func (l *loopback) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	answer, err := l.calls[method](arriving(ctx), func(into any) error { return copyMessage(into, request) })
	if err != nil {
		return err
	}
	data, err := codec{}.Marshal(answer)
	if err != nil {
		return err
	}
	return codec{}.Unmarshal(data, reply)
}

func (l *loopback) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	p := &pipe{ctx: arriving(ctx), requests: make(chan any), answers: make(chan mem.BufferSlice), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		p.err = l.streams[method](handlerEnd{pipe: p})
	}()
	return &gatewayEnd{pipe: p}, nil
}

// A pipe is a stream between the gateway and a handler. It has room for no message.
type pipe struct {
	ctx      context.Context
	requests chan any
	answers  chan mem.BufferSlice
	// ended is closed once the handler has returned err.
	ended chan struct{}
	err   error
}

func (p *pipe) Context() context.Context { return p.ctx }

var errGatewayLeft = status.Error(codes.Canceled, "the HTTP request has ended")

type handlerEnd struct{ *pipe }

func (handlerEnd) SetHeader(metadata.MD) error  { return nil }
func (handlerEnd) SendHeader(metadata.MD) error { return nil }
func (handlerEnd) SetTrailer(metadata.MD)       {}

func (h handlerEnd) RecvMsg(into any) error {
	select {
	case request, open := <-h.requests:
		if !open {
			return io.EOF
		}
		return copyMessage(into, request)
	case <-h.ctx.Done():
		return errGatewayLeft
	}
}

func (h handlerEnd) SendMsg(answer any) error {
	data, err := codec{}.Marshal(answer)
	if err != nil {
		return err
	}
	select {
	case h.answers <- data:
		return nil
	case <-h.ctx.Done():
		return errGatewayLeft
	}
}

type gatewayEnd struct {
	*pipe
	// last is the answer that the gateway is sending. It has gone when the next is asked for.
	last mem.BufferSlice
}

func (*gatewayEnd) Header() (metadata.MD, error) { return metadata.MD{}, nil }
func (*gatewayEnd) Trailer() metadata.MD         { return nil }

// SendMsg drops a request that comes after the handler's end, of which RecvMsg tells.
func (g *gatewayEnd) SendMsg(request any) error {
	select {
	case g.requests <- request:
	case <-g.ended:
	}
	return nil
}

func (g *gatewayEnd) CloseSend() error {
	close(g.requests)
	return nil
}

func (g *gatewayEnd) RecvMsg(into any) error {
	g.last.Free()
	g.last = nil
	select {
	case g.last = <-g.answers:
		return codec{}.Unmarshal(g.last, into)
	case <-g.ended:
		if g.err != nil {
			return g.err
		}
		return io.EOF
	}
}
