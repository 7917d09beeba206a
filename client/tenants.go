package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A Token is an API token without its secret, or one of etcd's users.
type Token struct {
	// Name is empty for an entry of auth.tokens that has none.
	Name string `json:"name"`
	// Source is "config" or "cluster".
	Source    string  `json:"source"`
	Unlimited bool    `json:"unlimited"`
	Grants    []Grant `json:"grants"`
	// Roles are those of etcd's API.
	Roles []string `json:"roles,omitempty"`
	// Expires is zero if it never does.
	Expires time.Time `json:"expires,omitzero"`
	// Shadowed is set if it is out of force, since the node's config has the same name.
	Shadowed bool `json:"shadowed,omitempty"`
}

// TokenTerms say what a new token may do, and for how long. They have Grants or are Unlimited.
type TokenTerms struct {
	Grants    []Grant
	Unlimited bool
	// Expires, if not zero, is how long the token lasts.
	Expires time.Duration
}

// CreateToken has the cluster hold a new token, and returns its secret, which no node keeps. It needs
// an unlimited token. After ErrOutcomeUnknown, revoke the name and create it again.
func (c *Client) CreateToken(ctx context.Context, name string, terms TokenTerms) (secret string, err error) {
	query := url.Values{}
	for _, g := range terms.Grants {
		if g.ReadOnly {
			query.Add("read_prefix", g.Prefix)
		} else {
			query.Add("prefix", g.Prefix)
		}
	}
	if terms.Unlimited {
		query.Set("unlimited", "true")
	}
	if terms.Expires != 0 {
		query.Set("expires", terms.Expires.String())
	}
	res, err := c.do(ctx, manage(http.MethodPost, "/v1/tokens/", name, query))
	if res.repeated && errors.Is(err, ErrAlreadyExists) {
		return "", &failure{ErrOutcomeUnknown, nil, "an earlier attempt may have created the token, and its secret is lost; revoke it, and create it again"}
	}
	var answer struct{ Token string }
	if err == nil {
		err = res.decode(&answer)
	}
	return answer.Token, err
}

// RevokeToken ends one of the cluster's tokens. Once it returns, no node serves a new request
// under that token, other than a stale read.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.remove(ctx, "/v1/tokens/", name)
}

// Tokens lists the cluster's tokens, and those in the config of the node that answers.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	answer, err := doJSON[struct{ Items []Token }](ctx, c, read("/v1/tokens", alone))
	return answer.Items, err
}

// A Quota bounds the keys under a prefix.
type Quota struct {
	Prefix string `json:"prefix"`
	// Bytes and Keys are what the prefix holds.
	Bytes int64 `json:"bytes"`
	Keys  int64 `json:"keys"`
	// MaxBytes and MaxKeys are its limits. Zero sets none.
	MaxBytes int64 `json:"max_bytes"`
	MaxKeys  int64 `json:"max_keys"`
}

// SetQuota sets or replaces the quota of a prefix. One of the limits may be zero, for none.
// Writes that would outgrow it get ErrNoSpace. It needs an unlimited token.
func (c *Client) SetQuota(ctx context.Context, prefix string, maxBytes, maxKeys int64) (Quota, error) {
	query := url.Values{}
	for name, limit := range map[string]int64{"bytes": maxBytes, "keys": maxKeys} {
		if limit != 0 {
			query.Set(name, strconv.FormatInt(limit, 10))
		}
	}
	return doJSON[Quota](ctx, c, manage(http.MethodPut, "/v1/quotas/", prefix, query))
}

// DeleteQuota lifts the quota of a prefix.
func (c *Client) DeleteQuota(ctx context.Context, prefix string) error {
	return c.remove(ctx, "/v1/quotas/", prefix)
}

// Quotas lists those of the prefixes that the client's token may read.
func (c *Client) Quotas(ctx context.Context) ([]Quota, error) {
	answer, err := doJSON[struct{ Items []Quota }](ctx, c, read("/v1/quotas", alone))
	return answer.Items, err
}

func manage(method, route, name string, query url.Values) request {
	target := route + escapePath(name)
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	return request{message: message{method: method, target: target}, manner: alone}
}

func (c *Client) remove(ctx context.Context, route, name string) error {
	res, err := c.do(ctx, manage(http.MethodDelete, route, name, nil))
	if res.repeated && errors.Is(err, ErrNotFound) { // The earlier attempt has removed it.
		return nil
	}
	return err
}
