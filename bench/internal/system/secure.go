package system

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// credentials are what a client needs. They are zero for an open cluster.
type credentials struct {
	token, caFile string
	trust         *tls.Config
}

// secure adds a secret, a token and a self-signed certificate to settings.
func secure(dir string, settings localcluster.Settings) (credentials, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return credentials{}, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")

	c := credentials{token: rand.Text() + rand.Text(), caFile: certFile, trust: &tls.Config{RootCAs: x509.NewCertPool()}}
	c.trust.RootCAs.AppendCertsFromPEM(certPEM)
	settings["http.tls.cert_file"], settings["http.tls.key_file"] = certFile, keyFile
	settings["cluster.secrets"] = []string{rand.Text() + rand.Text()}
	settings["auth.tokens"] = []map[string]string{{"token": c.token}}
	return c, errors.Join(certErr, keyErr, os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600))
}
