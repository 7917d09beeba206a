package httpapi

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/latchkey-kv/latchkey/internal/base/bytesize"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// nameIn returns the name or the prefix with which a request's path ends.
func nameIn(c *gin.Context) string { return c.Param("name")[1:] }

func (a *API) createToken(c *gin.Context, admin service.Admin) *service.Problem {
	q := query{repeatable: setOf(pPrefix, pReadPrefix)}
	q.parse(c.Request.URL.RawQuery, setOf(pPrefix, pReadPrefix, pUnlimited, pExpires))
	token := service.NewToken{Name: nameIn(c), Unlimited: q.flag(pUnlimited, false), Lasts: q.duration(pExpires, 0, time.Second, service.MaxTokenTime)}
	for _, given := range q.repeated {
		token.Grants = append(token.Grants, auth.Grant{Prefix: given.value, ReadOnly: given.param == pReadPrefix})
	}
	if p := cmp.Or(q.problem, checkConditions(c.Request.Header), checkNoBody(c)); p != nil {
		return p
	}
	secret, expires, p := admin.CreateToken(token)
	if p != nil {
		return p
	}
	c.Writer.Header()["Cache-Control"] = noStore
	return a.respondJSON(c, struct {
		Name    string    `json:"name"`
		Token   string    `json:"token"`
		Expires time.Time `json:"expires,omitzero"`
	}{token.Name, secret, expires.UTC()})
}

// checkNoBody refuses limits that a client believes to have set in a body.
func checkNoBody(c *gin.Context) *service.Problem {
	if c.Request.ContentLength > 0 {
		return service.BadRequest.Because("this request takes no body; give its options as query parameters")
	}
	return nil
}

func (a *API) revokeToken(c *gin.Context, admin service.Admin) *service.Problem {
	if p := admin.RevokeToken(nameIn(c)); p != nil {
		return p
	}
	return a.respondJSON(c, struct{}{})
}

type tokenRow struct {
	Name      string     `json:"name"`
	Source    string     `json:"source"`
	Unlimited bool       `json:"unlimited"`
	Grants    []grantRow `json:"grants"`
	Roles     []string   `json:"roles,omitempty"`
	Expires   time.Time  `json:"expires,omitzero"`
	Shadowed  bool       `json:"shadowed,omitempty"`
}

type itemList[T any] struct {
	Items []T `json:"items"`
}

func (a *API) listTokens(c *gin.Context, admin service.Admin) *service.Problem {
	tokens, p := admin.Tokens()
	if p != nil {
		return p
	}
	rows := make([]tokenRow, len(tokens))
	for i, t := range tokens {
		rows[i] = tokenRow{t.Name, "cluster", t.Unlimited(), grantsOf(t.Caller), t.Roles, t.Expires.UTC(), t.Shadowed}
		if t.InConfig {
			rows[i].Source = "config"
		}
	}
	return a.respondJSON(c, itemList[tokenRow]{rows})
}

func grantsOf(caller auth.Caller) []grantRow {
	rows := []grantRow{}
	for _, g := range caller.Grants() {
		rows = append(rows, grantRow(g))
	}
	return rows
}

// shadowed tells an unlimited caller of the cluster's tokens that the config puts out of force.
func (a *API) shadowed(caller auth.Caller) (problems []string) {
	for _, name := range a.Tokens.Shadowed() {
		if caller.Unlimited() {
			problems = append(problems, fmt.Sprintf("both the config and the cluster have a token named %q, and the config wins; remove one of them", name))
		}
	}
	return problems
}

type quotaRow struct {
	Prefix   string `json:"prefix"`
	Bytes    int64  `json:"bytes"`
	Keys     int64  `json:"keys"`
	MaxBytes int64  `json:"max_bytes"`
	MaxKeys  int64  `json:"max_keys"`
}

func quotaOf(m kv.Meter) quotaRow {
	return quotaRow{m.Prefix, m.Used.Bytes, m.Used.Keys, m.Max.Bytes, m.Max.Keys}
}

func (a *API) setQuota(c *gin.Context, admin service.Admin) *service.Problem {
	var q query
	q.parse(c.Request.URL.RawQuery, setOf(pBytes, pKeys))
	size, badSize := bytesize.Parse(q.values[pBytes])
	if q.has(pBytes) && (badSize != nil || size < 1) {
		q.malformed(pBytes, "a size above zero, such as 1GiB")
	}
	keys, badKeys := strconv.ParseInt(q.values[pKeys], 10, 64)
	if q.has(pKeys) && (badKeys != nil || keys < 1) {
		q.malformed(pKeys, "a whole number from 1 up")
	}
	if p := cmp.Or(q.problem, checkConditions(c.Request.Header), checkNoBody(c)); p != nil {
		return p
	}
	meter, p := admin.SetQuota(nameIn(c), kv.Amount{Bytes: int64(size), Keys: keys})
	if p != nil {
		return p
	}
	return a.respondJSON(c, quotaOf(meter))
}

func (a *API) deleteQuota(c *gin.Context, admin service.Admin) *service.Problem {
	if p := admin.DeleteQuota(nameIn(c)); p != nil {
		return p
	}
	return a.respondJSON(c, struct{}{})
}

func (a *API) listQuotas(c *gin.Context, caller auth.Caller) *service.Problem {
	if p := a.Service.SyncFor(caller); p != nil {
		return p
	}
	rows := []quotaRow{}
	for _, m := range a.Service.Quotas(caller) {
		rows = append(rows, quotaOf(m))
	}
	return a.respondJSON(c, itemList[quotaRow]{rows})
}

func quotaMetric(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("latchkey_prefix_"+name, help, []string{"prefix"}, nil)
}

var quotaMetrics = [...]*prometheus.Desc{
	quotaMetric("bytes", "The size of the keys under a prefix that has a quota."),
	quotaMetric("keys", "The number of keys under a prefix that has a quota."),
	quotaMetric("max_bytes", "The size that a prefix's quota allows, or 0 for any."),
	quotaMetric("max_keys", "The number of keys that a prefix's quota allows, or 0 for any."),
}

var requestsMetric = prometheus.NewDesc("latchkey_token_requests_total", "Requests and batched operations, by the name of their token.", []string{"token"}, nil)

// serveMetrics adds to the node's metrics those of the quotas and the tokens that the caller may see.
func (a *API) serveMetrics(c *gin.Context, caller auth.Caller) *service.Problem {
	meters, requests, own := a.Service.Quotas(caller), a.Trail.Requests(caller), prometheus.NewRegistry()
	own.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for name, count := range requests {
			metrics <- prometheus.MustNewConstMetric(requestsMetric, prometheus.CounterValue, float64(count), name)
		}
		for _, m := range meters {
			for i, value := range [...]int64{m.Used.Bytes, m.Used.Keys, m.Max.Bytes, m.Max.Keys} {
				metrics <- prometheus.MustNewConstMetric(quotaMetrics[i], prometheus.GaugeValue, float64(value), m.Prefix)
			}
		}
	}))
	promhttp.HandlerFor(prometheus.Gatherers{a.Metrics, own}, promhttp.HandlerOpts{}).ServeHTTP(c.Writer, c.Request)
	return nil
}
