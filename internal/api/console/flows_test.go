package console_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

// mainFlows signs in, and does a day's work in every view. The rival may be another node.
func mainFlows(t *testing.T, b *tab, rival api) {
	b.fill("#token", adminToken+kb.Enter)
	b.sees("#nodes", "Self")

	b.visit("keys")
	b.click("#new-key")
	b.fill("#key", "app/é"+kb.Enter+"one")
	b.fill("#ttl", "5 min")
	b.save()
	b.click("#keys .folder a")
	b.edit("app/é")
	b.fill("#value", "mine"+kb.Escape)
	b.sees("#question", "Discard")
	b.press(kb.Escape)
	rival.do(t, "PUT /v1/kv/app/é", "\ufefftheirs")
	b.click("#save")
	b.sees("#theirs ins", "theirs")
	b.click("#take-theirs")
	b.press(kb.Home + "not ")
	b.save()
	rival.holds(t, "app/é", "\ufeffnot theirs")

	b.edit("app/é")
	b.click("#history summary")
	b.sees("#versions", "by admin")
	b.click("#versions li:last-child button")
	b.agree()
	b.counts("dialog", 0)
	rival.holds(t, "app/é", "one")
	b.edit("app/é")
	b.click("#delete")
	b.agree()
	b.sees("#changes li:first-child", "deleted")
	b.counts("dialog", 0)

	rival.do(t, "POST /v1/locks/l?ttl=1h", "")
	b.visit("locks")
	b.click("#locks button")
	b.agree()
	b.sees(".empty", "No lock")

	b.visit("trace")
	b.demonstrate()
	b.click(".event .target")
	b.sees("#selection", "Vector clock")
}

func TestTheMainFlowsInFirefox(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1, withNames).URL(0)
	mainFlows(t, openInFirefox(t, node), api(node))
}

func TestTheMainFlowsOverHTTPS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificate, file := donor.TLS.Certificates[0], filepath.Join(t.TempDir(), "node.pem")
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(t, err)
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	node := testcluster.Start(t, 1, withNames, func(c *server.Config) { c.HTTP.TLS.CertFile, c.HTTP.TLS.KeyFile = file, file }).URL(0)
	b := open(t, node)
	b.until(`performance.getEntriesByType("navigation")[0].nextHopProtocol === "h2"`)
	mainFlows(t, b.tab, api(node))
}

// relay returns an address that leads to target until ctx ends.
func relay(t *testing.T, ctx context.Context, target string) string {
	listener, err := net.Listen("tcp", testcluster.FreeAddr(t))
	must(t, err)
	context.AfterFunc(ctx, func() { listener.Close() })
	carry := func(to, from net.Conn) {
		defer to.Close()
		defer context.AfterFunc(ctx, func() { from.Close() })()
		_, _ = io.Copy(to, from) // It ends with either connection.
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err != nil {
				near.Close()
			} else {
				go carry(far, near)
				go carry(near, far)
			}
		}
	}()
	return listener.Addr().String()
}

func TestTheMainFlowsWithACutLink(t *testing.T) {
	t.Parallel()
	// Once nobody can dial nodes 1 and 3, each still dials node 2, but they have lost each other.
	dialable, cut := context.WithCancel(t.Context())
	defer cut()
	c := testcluster.Start(t, 3, withNames, func(c *server.Config) {
		if c.Node.ID != 2 {
			c.Peer.Advertise = relay(t, dialable, c.Peer.Listen)
		}
	})
	cut()
	b := open(t, c.URL(0))
	b.fill("#token", adminToken+kb.Enter)
	b.sees("#nodes [data-id='3']", "Down")
	b.sees("#notices", "no link with node 3")
	b.shoot("cut-link")

	middle := open(t, c.URL(1))
	middle.fill("#token", adminToken+kb.Enter)
	middle.sees("#headline", "2 of 3 voters in the view, and 1 follower")
	middle.sees("#nodes", "Outside the view for now")

	b.do(chromedp.EmulateViewport(360, 640))
	b.sees("#notices summary", "detail")
	b.counts(".notice", 1)
	b.until(`!document.querySelector("#notices").innerText.includes("dial") && document.querySelector("#notices").offsetHeight < 160`)
	b.shoot("cut-link-phone")
	b.click("#notices summary")
	b.sees("#notices li", "dial")

	b.click("#sign-out")
	mainFlows(t, b.tab, api(c.URL(2)))
}
