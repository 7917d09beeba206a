package server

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

// A Credential is an entry of auth.tokens in its full form.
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
type Grant struct {
	Prefix   string
	ReadOnly bool
}

// authSection is the type of Config.Auth, all of which is the one setting auth.tokens.
type authSection = struct {
	Tokens      []auth.Token
	Credentials []Credential
}

// credentialsOf returns all the entries of auth.tokens in their full form.
func credentialsOf(section authSection) (all []Credential) {
	for _, t := range section.Tokens {
		all = append(all, Credential{Token: t.Token, Grants: []Grant{{t.Prefix, t.ReadOnly}}})
	}
	return append(all, section.Credentials...)
}

// checkCredentials checks all that needs no file. It names a credential by its place,
// never by its content.
func (c *Config) checkCredentials() error {
	if c.Cluster.SecretsFile != "" && len(c.Cluster.Secrets) > 0 {
		return errors.New("cluster.secrets and cluster.secrets_file are both set; keep one")
	}
	if err := checkSecrets(c.Cluster.Secrets); err != nil {
		return fmt.Errorf("cluster.secrets: %w", err)
	}
	all, certificates := credentialsOf(c.Auth), c.HTTP.TLS.ClientCAFile != ""
	if certificates && (c.HTTP.TLS.CertFile == "" || len(all) == 0) {
		return errors.New("http.tls.client_ca_file needs http.tls.cert_file, and an entry of auth.tokens for each client's common name")
	}
	for i, credential := range all {
		if err := credential.check(certificates); err != nil {
			return fmt.Errorf("auth.tokens: entry %d %w", i+1, err)
		}
	}
	return checkTokens(all)
}

func checkSecrets(secrets []string) error {
	for i, secret := range secrets {
		if len(secret) < minSecretBytes {
			return fmt.Errorf("entry %d is shorter than %d characters; %s", i+1, minSecretBytes, makeSecret)
		}
	}
	return nil
}

// check returns the rest of a sentence about c.
func (c Credential) check(certificates bool) error {
	switch {
	case len(c.Name) > maxNameBytes || !utf8.ValidString(c.Name) || strings.ContainsFunc(c.Name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("has a name that is not valid; give at most %d bytes of printable text", maxNameBytes)
	case c.Token != "" && c.TokenFile != "":
		return errors.New("has both token and token_file; keep one")
	case c.Token == "" && c.TokenFile == "" && (c.Name == "" || !certificates):
		return errors.New("has no token; give it token or token_file or, for a client certificate alone, give it a name and set http.tls.client_ca_file")
	case len(c.Grants) == 0:
		return errors.New("has an empty list of grants; add one, or remove the entry")
	}
	return nil
}

// checkTokens holds the tokens that are known to their rules, and to each other.
func checkTokens(all []Credential) error {
	tokens, names := make(map[string]int), make(map[string]int)
	for i, c := range all {
		if c.Token == "" {
			continue
		}
		switch {
		case len(c.Token) < minSecretBytes:
			return fmt.Errorf("auth.tokens: the token of entry %d is shorter than %d characters; %s", i+1, minSecretBytes, makeSecret)
		case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return fmt.Errorf("auth.tokens: the token of entry %d has a space or a character beyond printable ASCII; %s", i+1, makeSecret)
		case tokens[c.Token] != 0:
			return fmt.Errorf("auth.tokens: entries %d and %d have the same token; give each its own", tokens[c.Token], i+1)
		}
		tokens[c.Token] = i + 1
	}
	for i, c := range all {
		switch {
		case tokens[c.Name] != 0:
			return fmt.Errorf("auth.tokens: the name of entry %d is a token, and would be logged; choose another name", i+1)
		case c.Name != "" && names[c.Name] != 0:
			return fmt.Errorf("auth.tokens: entries %d and %d have the same name; give each its own", names[c.Name], i+1)
		}
		names[c.Name] = i + 1
	}
	return nil
}

// tokenFiles returns the paths that entries name.
func tokenFiles(section authSection) (paths []string) {
	for _, c := range section.Credentials {
		paths = append(paths, c.TokenFile)
	}
	return paths
}

// entriesOf completes the entries of auth.tokens with the tokens in their files.
func entriesOf(section authSection, files snapshot) ([]auth.Entry, error) {
	all := credentialsOf(section)
	entries := make([]auth.Entry, len(all))
	for i := range all {
		c := &all[i]
		if c.TokenFile != "" {
			lines, err := secretsIn(files[c.TokenFile])
			if len(lines) > 1 {
				err = fmt.Errorf("it has %d lines; put only the token in it", len(lines))
			}
			if err != nil {
				return nil, fmt.Errorf("auth.tokens: the token_file of entry %d: %w", i+1, err)
			}
			c.Token = lines[0]
		}
		entries[i] = auth.Entry{Name: c.Name, Token: c.Token}
		for _, g := range c.Grants {
			entries[i].Grants = append(entries[i].Grants, auth.Grant(g))
		}
	}
	return entries, checkTokens(all)
}

// secrets returns cluster.secrets, or the lines of cluster.secrets_file.
func (c *Config) secrets(files snapshot) ([]string, error) {
	if c.Cluster.SecretsFile == "" {
		return c.Cluster.Secrets, nil
	}
	secrets, err := secretsIn(files[c.Cluster.SecretsFile])
	err = cmp.Or(err, checkSecrets(secrets))
	if err != nil {
		return nil, fmt.Errorf("cluster.secrets_file: %w", err)
	}
	return secrets, nil
}

// secretsIn returns the lines of a file that are not blank. There is at least one.
func secretsIn(f savedFile) (lines []string, err error) {
	for line := range strings.Lines(f.content) {
		lines = append(lines, strings.TrimSpace(line))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	switch {
	case f.failure != "":
		return nil, fmt.Errorf("it cannot be read: %s; check the path and the permissions", f.failure)
	case len(lines) == 0:
		return nil, errors.New("it is empty; " + makeSecret)
	case slices.ContainsFunc(lines, placeholder.MatchString):
		return nil, errors.New("it holds a placeholder such as ${NAME}, which Latchkey does not expand; put the value itself there")
	case slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "# ") }):
		return nil, errors.New("it has a comment, which would be taken for a secret; remove that line")
	}
	return lines, nil
}
