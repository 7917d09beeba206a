package server_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/server"
)

func days(from, until int) pki.Term {
	return pki.Term{From: time.Now().AddDate(0, 0, from), Until: time.Now().AddDate(0, 0, until)}
}

// A certified node has a certificate from an authority, which is also that of its clients.
type certified struct {
	api
	authority *pki.Authority
	file      string
	trust     *tls.Config
	log       *journal
}

func startCertified(t *testing.T, authority, own pki.Term) *certified {
	t.Parallel()
	config, dir := localConfig(t), t.TempDir()
	ca, err := pki.NewAuthority(authority)
	must(t, err)
	n := &certified{authority: ca, file: filepath.Join(dir, "pair.pem"), trust: &tls.Config{RootCAs: x509.NewCertPool()}, log: new(journal)}
	n.trust.RootCAs.AppendCertsFromPEM(ca.Cert)
	n.install(t, own, nil)
	config.HTTP.TLS.CertFile, config.HTTP.TLS.KeyFile = n.file, n.file
	config.HTTP.TLS.ClientCAFile = save(t, filepath.Join(dir, "ca.pem"), string(ca.Cert))
	config.HTTP.Advertise = "127.0.0.1:7001"
	withTokens(&config)
	s, err := server.Start(config, n.log.logger())
	n.api = adopt(t, s, err).as(rootToken)
	n.url, n.client = "https://"+s.Addr(), &http.Client{Transport: &http.Transport{TLSClientConfig: n.trust, DisableKeepAlives: true}}
	return n
}

func (n *certified) install(t *testing.T, term pki.Term, chain []byte) {
	pair, err := n.authority.Issue(pki.Server("127.0.0.1"), term)
	must(t, err)
	save(t, n.file, string(pair.Cert)+string(chain)+string(pair.Key))
}

func TestACertificateThatIsNotValidReplacesNoGoodOne(t *testing.T) {
	stale, err := pki.NewAuthority(days(-9, -1))
	must(t, err)
	for name, c := range map[string]struct {
		term  pki.Term
		chain []byte
		fault string
	}{
		"expired":          {days(-9, -1), nil, "expired"},
		"not yet valid":    {days(1, 90), nil, "is not valid before"},
		"an expired chain": {days(-1, 90), stale.Cert, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			n := startCertified(t, days(-99, 999), days(-1, 90))
			n.do("GET /v1/status").is(200, `"problems":[]`)
			n.install(t, c.term, c.chain)
			eventually(t, "it is logged", func() bool { return n.log.count("cert_file "+c.fault) > 0 })
			n.do("GET /v1/status").is(200, "old certificate stays", c.fault)
		})
	}
}

func TestAnotherMachinesCertificateReplacesNoGoodOne(t *testing.T) {
	n := startCertified(t, days(-99, 999), days(-1, 90))
	pair, err := n.authority.Issue(pki.Server("kv2.example.com"), days(-1, 90))
	must(t, err)
	save(t, n.file, string(pair.Cert)+string(pair.Key))
	eventually(t, "it is logged", func() bool { return n.log.count("does not name 127.0.0.1") > 0 })
	n.do("GET /v1/status").is(200, "old certificate stays", "http.advertise")
}

func TestExpiringCertificatesAreNamed(t *testing.T) {
	authority := days(-99, 3)
	n := startCertified(t, authority, days(-80, 10))
	n.do("GET /v1/status").is(200, "http.tls.cert_file expires", "http.tls.client_ca_file expires")
	equal(t, "the expiry", int64(n.metric("latchkey_certificate_expiry_timestamp_seconds")), authority.Until.Unix())

	n.install(t, days(0, 1), nil) // Short-lived, and new.
	eventually(t, "it is in use", func() bool { return n.log.count("a new certificate") > 0 })
	equal(t, "the warnings", n.log.count("renew it"), 2)
}

func TestACommonNameWithoutAnEntryIsLogged(t *testing.T) {
	n := startCertified(t, days(-99, 999), days(-1, 90))
	issued, err := n.authority.Issue(pki.Client("kube-apiserver-etcd-client"), days(-1, 1))
	must(t, err)
	pair, err := tls.X509KeyPair(issued.Cert, issued.Key)
	must(t, err)
	n.trust.Certificates = []tls.Certificate{pair}
	n.do("GET /healthz").is(200)
	eventually(t, "it is logged", func() bool { return n.log.count("kube-apiserver-etcd-client") > 0 })
}
