package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node"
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
	listener net.Listener
	http     *http.Server
	guard    *guard
	limits   *limits
	metrics  *metrics
	cutOff   alarm
	traces   traces

	// reloading guards config, of which only Lock changes.
	reloading sync.Mutex
	config    Config

	// life ends when the server begins to close, and with it every watch, wait and task.
	life    context.Context
	endLife context.CancelCauseFunc
	tasks   sync.WaitGroup
	close   func() error
	done    chan struct{}
	// serveErr is why the listener failed. It is read once the tasks have ended.
	serveErr error
}

// Start checks config, opens the data directory, binds the three ports and begins
// to serve. It does not wait for the other nodes: /readyz tells when this one has
// joined them. A nil logger discards.
func Start(config Config, logger *slog.Logger) (*Server, error) {
	return start(config, logger, newLimits())
}

func start(config Config, logger *slog.Logger, limits *limits) (_ *Server, err error) {
	if err := config.settle(); err != nil {
		return nil, err
	}
	s := &Server{
		log: cmp.Or(logger, slog.New(slog.DiscardHandler)), config: config, done: make(chan struct{}),
		guard: newGuard(&config), limits: limits, metrics: newMetrics(limits),
	}
	var certificate *certificate
	if files := config.HTTP.TLS; files.CertFile != "" {
		if certificate, err = loadCertificate(files.CertFile, files.KeyFile); err != nil {
			return nil, err
		}
	}
	if s.listener, err = net.Listen("tcp", config.HTTP.Listen); err != nil {
		return nil, fmt.Errorf("http.listen %q: %w; choose a free port on an address of this machine", config.HTTP.Listen, err)
	}
	if s.node, err = node.Start(s.nodeConfig()); err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.serve(certificate)
	s.every(cutOffPoll, s.checkCutOff)
	go func() {
		<-s.node.Done()
		s.Close()
	}()

	peer, gossip := s.node.Addrs()
	s.log.Info("listening", "http", s.Addr(), "peer", peer, "gossip", gossip,
		"https", certificate != nil, "tokens", len(config.Auth.Tokens), "data_dir", config.Node.DataDir)
	return s, nil
}

func (s *Server) nodeConfig() node.Config {
	c := &s.config
	return node.Config{
		ID: cluster.NodeID(c.Node.ID), DataDir: c.Node.DataDir, HTTPAddr: cmp.Or(c.HTTP.Advertise, s.Addr()),
		PeerListen: c.Peer.Listen, PeerAdvertise: c.Peer.Advertise,
		GossipListen: c.Gossip.Listen, GossipAdvertise: c.Gossip.Advertise,
		Size: c.Cluster.Size, Join: c.Cluster.Join, Secrets: c.Cluster.Secrets, Settings: c.vote(),
		QuotaBytes: c.Storage.Quota, HistoryBytes: int(c.Storage.History),
		Logger: s.log, Metrics: s.metrics.registry,
	}
}

func (s *Server) serve(certificate *certificate) {
	connections := &connections{open: &s.limits.connections}
	s.http = &http.Server{
		Handler: s.routes(), ConnState: connections.track, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout, IdleTimeout: idleTimeout,
		// These are mostly clients' mistakes, such as a failed TLS handshake.
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.http.RegisterOnShutdown(connections.closeUnused)
	run := s.http.Serve
	if certificate != nil {
		s.http.TLSConfig = certificate.config()
		run = func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
		s.every(certificatePoll, func() { certificate.refresh(s.log) })
	}
	s.tasks.Go(func() {
		err := run(netutil.LimitListener(s.listener, int(s.limits.connections.size)+spareConnections))
		if !errors.Is(err, http.ErrServerClosed) {
			s.serveErr = fmt.Errorf("http.listen %s: %w", s.Addr(), err)
			go s.Close()
		}
	})
}

// every calls do at intervals, on one goroutine, until the server closes.
func (s *Server) every(interval time.Duration, do func()) {
	s.tasks.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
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
	s.endLife(errClosing)
	drained := s.drain(drainTime)
	err := s.node.Close()
	if !drained && !s.drain(partingTime) {
		s.http.Close()
	}
	s.tasks.Wait()
	return cmp.Or(err, s.serveErr)
}

func (s *Server) drain(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.http.Shutdown(ctx) == nil
}
