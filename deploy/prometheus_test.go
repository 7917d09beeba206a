package deploy_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func TestAlertRules(t *testing.T) {
	tests := read(t, "prometheus/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yaml"), -1) {
		expect(t, "having a test of "+alert[1], strings.Contains(tests, "alertname: "+alert[1]+"\n"), true)
	}
	run(t, "promtool", "check", "rules", "prometheus/alerts.yaml")
	run(t, "promtool", "test", "rules", "prometheus/alerts_test.yaml")
}

// A rule on a misspelt metric or label passes its unit test, and never fires.
func TestAlertsNameRealMetrics(t *testing.T) {
	complete := func(c *server.Config) {
		c.Backup.To, c.Backup.Plaintext, c.Etcd.Listen = t.TempDir(), true, "127.0.0.1:0"
	}
	response, err := http.Get(testcluster.Start(t, 1, complete).URL(0) + "/metrics")
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)

	// These have no series before a call. conformance/rehearsal asks for them.
	onFirstUse := regexp.MustCompile(`etcd_request_duration|token_requests|_prefix_`)
	selector := regexp.MustCompile(`(latchkey_\w+)(?:\{(\w+)[=!~]+"([^"]*)"\})?`)
	found := selector.FindAllStringSubmatch(read(t, "prometheus/alerts.yaml"), -1)
	if len(found) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, s := range found {
		metric, label, values := s[1], s[2], s[3]
		if onFirstUse.MatchString(metric) {
			continue
		}
		for value := range strings.SplitSeq(values, "|") {
			series := `(?m)^` + metric + `[ {]`
			if label != "" {
				series += `.*\b` + label + `="` + value + `"`
			}
			if !regexp.MustCompile(series).Match(page) {
				t.Errorf("a node has no series that matches %s", series)
			}
		}
	}
}
