package httpapi

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// A guard decides who may use the API.
//
// Tokens keep strangers out. But a page in an operator's browser is no stranger:
// it reaches loopback, and the browser adds a remembered Basic password. So a
// request from another origin is refused. A page can also become the same origin,
// by pointing its own DNS name at this node. It has no token then, but an open
// node must refuse names that it does not know.
type guard struct {
	tokens  *auth.Keyring
	origins http.CrossOriginProtection
	hosts   []string
}

func newGuard(tokens *auth.Keyring, names []string) *guard {
	g := &guard{tokens: tokens}
	machine, _ := os.Hostname() // Without it, one name fewer is known.
	for _, name := range append([]string{"localhost", machine}, names...) {
		g.hosts = append(g.hosts, hostOf(name))
	}
	return g
}

// hostOf returns the host of an address, with or without a port, as DNS compares it.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]."))
}

// screen applies the rules for browsers.
func (g *guard) screen(r *http.Request) *service.Problem {
	if g.crossOrigin(r) {
		return service.Forbidden.Because("a page of another site may not use this API; call it from a program, or open its address directly")
	}
	if _, open := g.tokens.Anybody(); open {
		return g.checkHost(hostOf(r.Host))
	}
	return nil
}

// crossOrigin judges every request as the standard library judges a POST, since
// even a GET can start a backup, or show by its status whether a key exists.
func (g *guard) crossOrigin(r *http.Request) bool {
	if r.Header["Origin"] == nil && r.Header["Sec-Fetch-Site"] == nil {
		return false
	}
	return g.origins.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}

func (g *guard) checkHost(host string) *service.Problem {
	if slices.Contains(g.hosts, host) || slices.Contains(g.hosts, "*") {
		return nil
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	return service.Forbidden.Because("this node has no tokens, and does not know itself as %.64q; use its IP address, or add the name to http.hosts", host)
}

// tokenOf is empty only without the header, which keeps a certificate from standing in.
func tokenOf(r *http.Request) string {
	if r.Header["Authorization"] == nil {
		return ""
	}
	const noToken = " "
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return cmp.Or(strings.TrimSpace(token), noToken)
	}
	_, password, _ := r.BasicAuth()
	return cmp.Or(password, noToken)
}
