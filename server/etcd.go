package server

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/api/etcd"
	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// An etcdPort is the listener for etcd's API, with its gRPC and its HTTP. A nil one is turned off.
type etcdPort struct {
	listener net.Listener
	grpc     *etcd.Server
	http     *http.Server
	// drained is closed once the gRPC calls have ended.
	drained chan struct{}
}

func listenForEtcd(address string) (*etcdPort, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := listen("etcd.listen", address)
	if err != nil {
		return nil, err
	}
	return &etcdPort{listener: listener, drained: make(chan struct{})}, nil
}

// EtcdAddr returns the host and port to which etcd's API is bound, or "" if it is off.
func (s *Server) EtcdAddr() string {
	if s.etcd == nil {
		return ""
	}
	return s.etcd.listener.Addr().String()
}

func (s *Server) advertisedEtcdAddr() string { return cmp.Or(s.config.Etcd.Advertise, s.EtcdAddr()) }

func (s *Server) serveEtcd(config door.Config, api *httpapi.API) {
	if s.etcd == nil {
		return
	}
	config.GRPC = true
	entrance := door.Open(s.etcd.listener, config)
	front := etcd.New(etcd.Config{
		Service: s.service, Limits: s.limits, Tokens: s.live.Tokens, Trail: s.trail, Metrics: s.metrics, Count: api.Count, NoteBackup: api.NoteBackup,
		ID: cluster.NodeID(s.config.Node.ID), NeverVotes: s.config.IsFollower(), QuotaBytes: s.config.Storage.Quota,
		Secure: config.TLS != nil, HeaderTimeout: headerTimeout, TransferTimeout: transferTimeout, Screen: api.Screen, ReadBody: httpapi.ReadBody,
	})
	routes := front.Handler()
	routes.Handle("/metrics", s.routes)
	s.etcd.attach(front, entrance.Server(routes))
	s.run("etcd.listen", func() error { return s.etcd.http.Serve(entrance) })
	s.run("etcd.listen", func() error { return front.Serve(entrance.GRPC()) })
	s.tasks.Go(func() { s.etcd.drainAfter(s.life) })
}

func (p *etcdPort) attach(front *etcd.Server, gateway *http.Server) { p.grpc, p.http = front, gateway }

func (p *etcdPort) drainAfter(life context.Context) {
	<-life.Done()
	p.grpc.Drain()
	close(p.drained)
}

// drain reports whether all calls have ended before ctx has.
func (p *etcdPort) drain(ctx context.Context) bool {
	if p == nil {
		return true
	}
	_ = p.http.Shutdown(ctx) // It fails only when ctx ends.
	select {
	case <-p.drained:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (p *etcdPort) close() {
	if p == nil {
		return
	}
	p.listener.Close()
	if p.grpc != nil {
		p.http.Close()
		p.grpc.Close()
	}
}
