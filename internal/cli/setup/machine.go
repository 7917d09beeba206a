package setup

import (
	"bytes"
	_ "embed"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
)

//go:embed latchkey.yaml.tmpl
var configText string

// A Host is a DNS name or an IP address. It is safe as a file's name and in YAML's quotes.
type Host string

var dnsName = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*([a-z0-9][a-z0-9-]{0,60})?[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

// ParseHost takes any letter case, and an IPv6 address with or without brackets.
func ParseHost(text string) (Host, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if ip, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil && ip.Zone() == "" && !ip.IsUnspecified() {
		return Host(ip.String()), nil
	}
	if name = strings.TrimSuffix(name, "."); len(name) > 253 || !dnsName.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a host; give the DNS name or IP address at which the others reach a machine, without a port", text)
	}
	return Host(name), nil
}

// Names are further names for a certificate, such as a load balancer's.
type Names []string

// ParseNames takes hosts, each of which may begin with a wildcard.
func ParseNames(texts []string) (names Names, _ error) {
	for _, text := range texts {
		rest := strings.TrimPrefix(text, "*.")
		host, err := ParseHost(rest)
		if err != nil {
			return nil, err
		}
		names = append(names, strings.TrimSuffix(text, rest)+string(host))
	}
	return names, nil
}

// At returns the address of a port.
func (h Host) At(port int) string { return net.JoinHostPort(string(h), strconv.Itoa(port)) }

// A machine is what one folder is made from.
type machine struct {
	Host Host
	// Size is zero unless the machine is a founder.
	ID, Size       int
	Join           []Host
	Names          Names
	Follower, Etcd bool
}

// IsLoopback reports whether the node is a trial, which may share its machine with others.
func (m machine) IsLoopback() bool {
	return m.Host == "localhost" || net.ParseIP(string(m.Host)).IsLoopback()
}

// Listen returns the address to bind. A host's own address will not do, since it may be behind NAT.
func (m machine) Listen(port int) string {
	if m.IsLoopback() {
		return m.Host.At(port)
	}
	return Host("").At(port)
}

// folder returns the machine's files. Its certificate also names loopback, for the programs beside it.
func (m machine) folder(s secrets) ([]file, error) {
	pair, err := s.authority.Issue(pki.Server(append([]string{string(m.Host), "localhost", "127.0.0.1", "::1"}, m.Names...)...), pki.Years(certificateYears))
	if err != nil {
		return nil, err
	}
	var config bytes.Buffer
	err = template.Must(template.New("").Parse(configText)).Execute(&config, m)
	files := append(s.shared(), file{configFile, config.Bytes(), private}, file{certFile, pair.Cert, public}, file{"key.pem", pair.Key, private})
	for i := range files {
		files[i].path = filepath.Join(string(m.Host), files[i].path)
	}
	return files, err
}
