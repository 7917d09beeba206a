package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/archive"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// drainTime is how long Close lets requests finish. The node then answers the
	// rest, which have partingTime to reach their clients.
	drainTime   = time.Second
	partingTime = 250 * time.Millisecond
)

var errClosing = errors.New("this node is shutting down")

// A Server is one running node. It is safe for concurrent use.
type Server struct {
	log      *slog.Logger
	node     *node.Node
	service  *service.Service
	shipper  *archive.Shipper
	listener net.Listener
	routes   http.Handler
	http     *http.Server
	etcd     *etcdPort
	trail    *audit.Trail
	limits   *budget.Budget
	metrics  *prometheus.Registry

	// config is as it was at the start. live has what has changed since.
	config      Config
	live        *config.Live
	certificate *certificate

	// life ends when the server begins to close, and with it every watch, wait and task.
	life     context.Context
	began    time.Time
	endLife  context.CancelCauseFunc
	tasks    sync.WaitGroup
	close    func() error
	flushLog func()
	done     chan struct{}
	// failures has the error of the first listener that failed, if one did.
	failures chan error
}

// Start checks the config, opens the data directory, binds the ports and begins
// to serve. It does not wait for the other nodes: /readyz tells when this one has
// joined them. The node never waits for the logger: lines that it does not take in
// time are dropped and counted. A nil logger discards.
func Start(c Config, logger *slog.Logger) (*Server, error) {
	return start(c, logger, budget.New(budget.Memory()))
}

func start(c Config, logger *slog.Logger, limits *budget.Budget) (_ *Server, err error) {
	live, err := config.Open(&c)
	if err != nil {
		return nil, err
	}
	certificate, err := loadCertificate(&c, live)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config: c, live: live, certificate: certificate, began: time.Now(), done: make(chan struct{}), failures: make(chan error, 1),
		limits: limits,
	}
	files := fileLimit()
	connections, spares := shareFiles(files)
	limits.Connections.Reserve = min(limits.Connections.Reserve, int(connections)/16)
	limits.Connections.Size = min(limits.Connections.Size, int(connections)-limits.Connections.Reserve)
	s.metrics = newRegistry(limits.Pools, certificate)
	s.log, s.flushLog = queueLog(logger, s.metrics)
	defer func() {
		if err != nil {
			s.flushLog()
		}
	}()
	limits.Holdups.Log = s.log
	s.warnOfFewFiles(files)
	s.trail = audit.New(s.log)
	s.trail.SetLevel(c.AuditLevel())
	s.trail.SetSlow(c.Log.Slow)
	if s.shipper, err = s.newShipper(); err != nil {
		return nil, err
	}
	s.listener, err = listen("http.listen", c.HTTP.Listen)
	if err != nil {
		return nil, err
	}
	s.etcd, err = listenForEtcd(c.Etcd.Listen)
	if err == nil {
		s.node, err = node.Start(s.nodeConfig())
	}
	if err != nil {
		s.etcd.close()
		return nil, errors.Join(err, s.listener.Close())
	}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	s.service = service.New(s.life, s.node, limits, s.trail, live.Tokens)
	live.Attach(s.log, func(changed *Config) {
		s.trail.SetLevel(changed.AuditLevel())
		s.node.SetSettings(changed.Vote())
	})
	if s.shipper != nil {
		s.shipper.Start(shippingNode{s.node})
		s.node.AddReader(s.shipperBehind)
	}
	s.close = sync.OnceValue(s.shutDown)
	s.serve(certificate, spares)
	go func() {
		<-s.node.Done()
		s.Close()
	}()

	peer, gossip := s.node.Addrs()
	s.log.Info("listening", "http", s.Addr(), "etcd", s.EtcdAddr(), "peer", peer, "gossip", gossip,
		"https", certificate != nil, "tokens", len(c.Auth.Credentials), "data_dir", c.Node.DataDir)
	return s, nil
}

func listen(key, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w; choose a free port on an address of this machine", key, address, err)
	}
	return listener, nil
}

func (s *Server) nodeConfig() node.Config {
	c := &s.config
	return node.Config{
		ID: cluster.NodeID(c.Node.ID), DataDir: c.Node.DataDir, NeverVotes: c.IsFollower(),
		HTTPAddr: cmp.Or(c.HTTP.Advertise, s.Addr()), EtcdAddr: s.advertisedEtcdAddr(),
		PeerListen: c.Peer.Listen, PeerAdvertise: c.Peer.Advertise,
		GossipListen: c.Gossip.Listen, GossipAdvertise: c.Gossip.Advertise,
		Size: c.Cluster.Size, Join: c.Cluster.Join, Secrets: s.live.Secrets, Settings: c.Vote(),
		QuotaBytes: c.Storage.Quota, HistoryBytes: int(c.Storage.History), HistoryAge: c.Storage.HistoryAge,
		Logger: s.log, Metrics: s.metrics,
	}
}

func (s *Server) serve(certificate *certificate, spares int) {
	if certificate != nil {
		certificate.attach(s.log)
		s.every(certificatePoll, certificate.refresh)
	}
	s.every(config.Poll, s.live.PollFiles)
	if s.etcd != nil {
		spares = max(spares/2, 1) // Each door has its own.
	}
	c := &s.config
	api := httpapi.New(httpapi.Config{
		Service: s.service, Limits: s.limits, Tokens: s.live.Tokens, Trail: s.trail, Log: s.log, Metrics: s.metrics,
		Hosts:      append([]string{c.HTTP.Listen, c.HTTP.Advertise, c.Etcd.Listen, c.Etcd.Advertise}, c.HTTP.Hosts...),
		QuotaBytes: c.Storage.Quota, Report: s.report, Shipper: s.shipper,
	})
	config := s.doorConfig(spares, certificate.config(), api)
	entrance := door.Open(s.listener, config)
	s.routes = api.Handler()
	s.http = entrance.Server(s.routes)
	s.run("http.listen", func() error { return s.http.Serve(entrance) })
	s.serveEtcd(config, api)
}

func (s *Server) report() (waiting, problems []string) {
	waiting, unapplied := s.live.Report()
	return waiting, slices.Concat(unapplied, s.certificate.problems())
}

// run serves a listener, and closes the server if that fails.
func (s *Server) run(key string, serve func() error) {
	s.tasks.Go(func() {
		if err := serve(); s.life.Err() == nil {
			select {
			case s.failures <- fmt.Errorf("%s: %w", key, err):
			default:
			}
			go s.Close()
		}
	})
}

// every calls do at intervals, on one goroutine, until the server closes. All tasks count
// their intervals from one moment, so that they wake an idle process together.
func (s *Server) every(interval time.Duration, do func()) {
	s.tasks.Go(func() {
		for {
			select {
			case <-time.After(interval - time.Since(s.began)%interval):
				do()
			case <-s.life.Done():
				return
			}
		}
	})
}

// Addr returns the host and port to which the API is bound.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// GossipAddr returns what another node's cluster.join names to reach this one.
func (s *Server) GossipAddr() string {
	_, gossip := s.node.Addrs()
	return gossip
}

// Done is closed once the server has stopped: by Close, or by itself, as when its
// data is damaged or another node has its id. Close then returns the reason.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops accepting requests, ends watches and lock waits, gives the other
// requests a second to finish, and leaves the cluster, which goes on without
// waiting for a failure to be detected. Every call returns the same error.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	defer close(s.done)
	defer s.flushLog()
	s.endLife(errClosing)
	drained := s.drain(drainTime)
	if s.shipper != nil {
		s.shipper.Close()
	}
	err := s.node.Close()
	if !drained && !s.drain(partingTime) {
		s.http.Close()
		s.etcd.close()
	}
	s.tasks.Wait()
	close(s.failures)
	return cmp.Or(err, <-s.failures)
}

func (s *Server) drain(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.http.Shutdown(ctx) == nil && s.etcd.drain(ctx)
}
