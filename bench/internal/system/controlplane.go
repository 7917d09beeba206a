package system

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

const (
	kubeToken  = "a-token-of-this-run"
	kubeconfig = `{apiVersion: v1, kind: Config, current-context: it, contexts: [{name: it, context: {cluster: it, user: it}}],
  clusters: [{name: it, cluster: {server: "https://%s", certificate-authority: ca.pem}}], users: [{name: it, user: {token: %s}}]}`
	configMaps = "/api/v1/namespaces/default/configmaps/"
)

// controllers are programs with their flags. Each is named as its lease is. The first would make its directory under /usr.
var controllers = [][]string{{"kube-controller-manager", "--flex-volume-plugin-dir=plugins"}, {"kube-scheduler"}}

// A ControlPlane is Kubernetes's API server and its controllers, from the PATH. Its one
// Conn keeps each key in a ConfigMap.
type ControlPlane struct {
	Peer
	api *HTTP
}

// StartControlPlane starts one that uses a single node of a store.
func (w *Workshop) StartControlPlane(ctx context.Context, store load.Target, node int) (*ControlPlane, error) {
	dir, err := os.MkdirTemp(w.dir, "kubernetes-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Peer: Peer{undo: []func(){func() { _ = os.RemoveAll(dir) }}}}
	if err := c.start(ctx, dir, etcdClient(store, node).Endpoints()[0]); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, dir, endpoint string) error {
	addrs, noAddrs := localcluster.FreeAddrs()
	authority, err := pki.NewAuthority(pki.Years(1))
	if err := errors.Join(noAddrs, err); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(addrs.HTTP)
	pair, err := authority.Issue(pki.Server(host), pki.Years(1))
	for name, content := range map[string][]byte{
		"ca.pem": authority.Cert, "cert.pem": pair.Cert, "key.pem": pair.Key,
		"tokens.csv": []byte(kubeToken + ",admin,1,system:masters\n"), "kubeconfig": fmt.Appendf(nil, kubeconfig, addrs.HTTP, kubeToken),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if err != nil {
		return err
	}
	err = c.run(dir, "kube-apiserver", "--etcd-servers=http://"+endpoint, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem",
		"--service-account-key-file=cert.pem", "--service-account-signing-key-file=key.pem", "--service-account-issuer=https://issuer.example",
		"--token-auth-file=tokens.csv")
	if err != nil {
		return err
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(authority.Cert)
	// Kubernetes's clients share one connection. A handshake for each caller would swamp the API server.
	transport := &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true, MaxConnsPerHost: 1}
	c.api = &HTTP{url: "https://" + addrs.HTTP, authorization: "Bearer " + kubeToken, client: &http.Client{Transport: transport}}
	c.Conns, c.undo = []load.Conn{configMapConn{api: c.api}}, append(c.undo, c.api.close)
	err = c.processes[0].Await(ctx, startLimit, func(ctx context.Context) error {
		_, err := c.api.Call(ctx, http.MethodGet, "/readyz", nil)
		return err
	})
	for _, command := range controllers {
		if err == nil {
			err = c.run(filepath.Join(dir, command[0]), command[0], append([]string{"--kubeconfig=../kubeconfig", "--secure-port=0"}, command[1:]...)...)
		}
	}
	if err != nil {
		return err
	}
	return c.AwaitRenewals(ctx)
}

// AwaitRenewals returns once each controller has renewed its lease. One that has lost it has exited, which is an error.
func (c *ControlPlane) AwaitRenewals(ctx context.Context) error {
	began := time.Now()
	for i, command := range controllers {
		err := c.processes[1+i].Await(ctx, startLimit, func(ctx context.Context) error {
			lease, err := Decode[struct{ Spec struct{ RenewTime time.Time } }](ctx, c.api, http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"+command[0])
			if err == nil && lease.Spec.RenewTime.Before(began) {
				return errors.New("its lease is not renewed")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A configMapConn offers only Put and Get.
type configMapConn struct {
	load.Conn
	api *HTTP
}

type configMap struct {
	Metadata   map[string]any    `json:"metadata"`
	BinaryData map[string][]byte `json:"binaryData"`
}

// Put stamps the object, since the API server stores no update that changes nothing.
func (c configMapConn) Put(ctx context.Context, key string, value []byte) error {
	body, err := json.Marshal(configMap{map[string]any{"name": key}, map[string][]byte{"value": value, "at": []byte(time.Now().String())}})
	if err != nil {
		return err
	}
	if _, err = c.api.Call(ctx, http.MethodPut, configMaps+key, body); err != nil {
		if _, absent := c.api.Call(ctx, http.MethodPost, configMaps, body); absent == nil {
			return nil
		}
	}
	return err
}

func (c configMapConn) Get(ctx context.Context, key string) ([]byte, error) {
	object, err := Decode[configMap](ctx, c.api, http.MethodGet, configMaps+key)
	return object.BinaryData["value"], err
}

// LeadElsewhere returns the node that leads, once that is not the given one. It asks an
// etcd that leads to hand over.
func LeadElsewhere(ctx context.Context, target load.Target, node int) (int, error) {
	leader, err := Leader(ctx, target)
	if err != nil || leader != node {
		return leader, err
	}
	next := etcdClient(target, node+1)
	status, err := next.Status(ctx, next.Endpoints()[0])
	if err == nil {
		_, err = etcdClient(target, node).MoveLeader(ctx, status.Header.MemberId)
	}
	return (node + 1) % len(target.Conns), err
}
