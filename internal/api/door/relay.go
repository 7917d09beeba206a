package door

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"

	"google.golang.org/grpc/test/bufconn"
)

const (
	// pipeBytes is the relay's buffer in each direction. It needs one, since both ends of HTTP/2 write before they read.
	pipeBytes = http2FrameBytes
	// relayBytes is what the relay's connection to the gRPC server adds.
	relayBytes = 2*grpcBytes + GRPCWindowBytes + 2*pipeBytes
)

// newRelay returns a way from net/http to the gRPC server, over a connection in memory that is
// charged as any other. A proxy brings both gRPC and plain HTTP on one connection, of which a gRPC server
// can serve only the first. gRPC's own clients go straight to that, which is much the faster.
func (d *Door) newRelay(s *socket) http.Handler {
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, MaxConnsPerHost: 1,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: http2FrameBytes, MaxReceiveBufferPerStream: GRPCWindowBytes},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			pipe := bufconn.Listen(pipeBytes)
			go func() {
				far, _ := pipe.Accept() // Nothing closes the listener.
				context.AfterFunc(s.life, func() { far.Close() })
				d.grpc.pass(newGRPCConn(far, s))
			}()
			return pipe.Dial()
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &httputil.ReverseProxy{
		Transport: transport, ErrorLog: slog.NewLogLogger(d.config.Log.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "grpc" },
	}
}
