package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	// minSecretBytes keeps tokens and secrets from being guessed.
	minSecretBytes = 16
	// maxNameBytes is also the most that a certificate's common name may have.
	maxNameBytes = 64

	makeSecret = "make one with: openssl rand -hex 24"
)

// A Credential is an entry of auth.tokens.
type Credential struct {
	// Name is shown in logs, metrics and history. A client certificate with this
	// common name stands for the entry.
	Name string
	// Token is the secret, or TokenFile names a file that holds it and is read again
	// when it changes. With neither, only a certificate matches the entry.
	Token, TokenFile string
	// Grants must have at least one. The zero Grant allows everything.
	Grants []Grant
}

// A Grant gives access to the keys and locks whose names begin with Prefix.
type Grant = auth.Grant

// checkCredentials checks all that needs no file. It names an entry by its place, never by its content.
func (c *Config) checkCredentials(closed bool) error {
	certificates := c.HTTP.TLS.ClientCAFile != ""
	if certificates && (c.HTTP.TLS.CertFile == "" || !closed) {
		return errors.New("http.tls.client_ca_file needs http.tls.cert_file, and an entry of auth.tokens for each client's common name")
	}
	for i, e := range c.Auth.Credentials {
		var err error
		switch {
		case len(e.Name) > maxNameBytes || !utf8.ValidString(e.Name) || strings.ContainsFunc(e.Name, func(r rune) bool { return !unicode.IsPrint(r) }):
			err = fmt.Errorf("the name is not valid; give at most %d bytes of printable text", maxNameBytes)
		case e.Token != "" && e.TokenFile != "":
			err = errors.New("it has both token and token_file; keep one")
		case e.Token == "" && e.TokenFile == "" && (e.Name == "" || !certificates):
			err = errors.New("it has no token; give it token or token_file or, for a client certificate alone, give it a name and set http.tls.client_ca_file")
		case len(e.Grants) == 0:
			err = errors.New("it has an empty list of grants; add one, or remove the entry")
		case e.Name != "" && slices.ContainsFunc(c.Auth.Credentials[:i], func(other Credential) bool { return other.Name == e.Name }):
			err = errors.New("an earlier entry has the same name; give each its own")
		case e.Token != "":
			err = checkToken(c.Auth.Credentials, i)
		}
		if err != nil {
			return fmt.Errorf("auth.tokens: entry %d: %w", i+1, err)
		}
	}
	return nil
}

// checkToken holds the token of entry i to its rules, and against the other entries.
func checkToken(all []Credential, i int) error {
	token := all[i].Token
	if len(token) < minSecretBytes {
		return fmt.Errorf("the token is shorter than %d characters; %s", minSecretBytes, makeSecret)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token has a space or a character beyond printable ASCII; " + makeSecret)
	}
	for j, other := range all {
		if other.Name == token {
			return fmt.Errorf("the name of entry %d is a token, and would be logged; choose another name", j+1)
		}
		if other.Token == token && j != i {
			return fmt.Errorf("entry %d has the same token; give each its own", j+1)
		}
	}
	return nil
}

// withTokens fills in the tokens of the entries that name files, as far as those have any.
func (f files) withTokens(all []Credential) []Credential {
	all = slices.Clone(all)
	for i, e := range all {
		if e.TokenFile != "" {
			all[i].Token = strings.TrimSpace(f[e.TokenFile].text)
		}
	}
	return all
}

// entries returns those that admit somebody, and an error for each that its file disables.
func (f files) entries(all []Credential) (entries []auth.Entry, disabled []error) {
	all = f.withTokens(all)
	for i, e := range all {
		if e.TokenFile != "" {
			lines, err := f[e.TokenFile].secrets()
			if len(lines) > 1 {
				err = fmt.Errorf("it has %d lines; put only the token in it", len(lines))
			}
			if err = cmp.Or(err, checkToken(all, i)); err != nil {
				disabled = append(disabled, fmt.Errorf("auth.tokens: the token_file of entry %d: %w", i+1, err))
				continue
			}
		}
		if e.Grants != nil {
			entries = append(entries, auth.Entry{Name: e.Name, Token: e.Token, Grants: e.Grants})
		}
	}
	return entries, disabled
}

// secrets returns cluster.secrets, or the lines of cluster.secrets_file.
func (c *Config) secrets(f files) (secrets []string, err error) {
	if c.Cluster.SecretsFile == "" {
		return c.Cluster.Secrets, nil
	}
	if secrets, err = f[c.Cluster.SecretsFile].secrets(); err != nil {
		return nil, fmt.Errorf("cluster.secrets_file: %w", err)
	}
	return secrets, checkSecrets("cluster.secrets_file", secrets)
}

func checkSecrets(key string, secrets []string) error {
	if i := slices.IndexFunc(secrets, func(s string) bool { return len(s) < minSecretBytes }); i >= 0 {
		return fmt.Errorf("%s: entry %d is shorter than %d characters; %s", key, i+1, minSecretBytes, makeSecret)
	}
	return nil
}

// secrets returns the lines that are not blank. There is at least one.
func (f file) secrets() ([]string, error) {
	lines := split(f.text, "\n")
	switch {
	case f.err != nil:
		return nil, fmt.Errorf("it cannot be read: %w; check the path and the permissions", f.err)
	case len(lines) == 0:
		return nil, errors.New("it is empty; " + makeSecret)
	case slices.ContainsFunc(lines, placeholder.MatchString):
		return nil, errors.New("it holds a placeholder such as ${NAME}, which Latchkey does not expand; put the value itself there")
	case slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "# ") }):
		return nil, errors.New("it has a comment, which would be taken for a secret; remove that line")
	}
	return lines, nil
}
