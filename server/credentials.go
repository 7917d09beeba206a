package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
func (c *Config) checkCredentials(closed bool) error {
	if c.Cluster.SecretsFile != "" && len(c.Cluster.Secrets) > 0 {
		return errors.New("cluster.secrets and cluster.secrets_file are both set; keep one")
	}
	if err := checkSecrets(c.Cluster.Secrets); err != nil {
		return fmt.Errorf("cluster.secrets: %w", err)
	}
	all, certificates := credentialsOf(c.Auth), c.HTTP.TLS.ClientCAFile != ""
	if certificates && (c.HTTP.TLS.CertFile == "" || !closed) {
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

func checkToken(token string) error {
	if len(token) < minSecretBytes {
		return fmt.Errorf("the token is shorter than %d characters; %s", minSecretBytes, makeSecret)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token has a space or a character beyond printable ASCII; " + makeSecret)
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
		if err := checkToken(c.Token); err != nil {
			return fmt.Errorf("auth.tokens: entry %d: %w", i+1, err)
		}
		if tokens[c.Token] != 0 {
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

// withTokens fills in the tokens of the entries that name files. A file that gives none has its error in faults.
func withTokens(all []Credential, files snapshot) (filled []Credential, faults []error) {
	filled, faults = slices.Clone(all), make([]error, len(all))
	for i, c := range all {
		if c.TokenFile != "" {
			filled[i].Token, faults[i] = tokenIn(files[c.TokenFile])
		}
	}
	return filled, faults
}

func tokenIn(f savedFile) (string, error) {
	lines, err := secretsIn(f)
	if err != nil {
		return "", err
	}
	if len(lines) > 1 {
		return "", fmt.Errorf("it has %d lines; put only the token in it", len(lines))
	}
	return lines[0], checkToken(lines[0])
}

// entriesOf returns the entries that admit somebody, and an error for each that its file disables.
func entriesOf(all []Credential, files snapshot) (entries []auth.Entry, disabled []error) {
	all, faults := withTokens(all, files)
	uses := make(map[string]int)
	for _, c := range all {
		uses[c.Token]++
		uses[c.Name]++
	}
	for i, c := range all {
		if c.TokenFile != "" && faults[i] == nil && uses[c.Token] > 1 {
			faults[i] = errors.New("another entry has the same token, or has it as its name; give each its own")
		}
		entry := auth.Entry{Name: c.Name, Token: c.Token}
		for _, g := range c.Grants {
			entry.Grants = append(entry.Grants, auth.Grant(g))
		}
		if faults[i] != nil {
			disabled = append(disabled, fmt.Errorf("auth.tokens: the token_file of entry %d: %w", i+1, faults[i]))
		} else if entry.Grants != nil {
			entries = append(entries, entry)
		}
	}
	return entries, disabled
}

// startingEntries refuses a token file that is wrong. One that is missing may have been deleted
// to revoke its token, so it does not keep the node down while another entry works.
func startingEntries(section authSection, files snapshot) ([]auth.Entry, error) {
	entries, disabled := entriesOf(credentialsOf(section), files)
	if len(entries) > 0 {
		disabled = slices.DeleteFunc(disabled, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })
	}
	return entries, errors.Join(disabled...)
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
	case f.failure != nil:
		return nil, fmt.Errorf("it cannot be read: %w; check the path and the permissions", f.failure)
	case len(lines) == 0:
		return nil, errors.New("it is empty; " + makeSecret)
	case slices.ContainsFunc(lines, placeholder.MatchString):
		return nil, errors.New("it holds a placeholder such as ${NAME}, which Latchkey does not expand; put the value itself there")
	case slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "# ") }):
		return nil, errors.New("it has a comment, which would be taken for a secret; remove that line")
	}
	return lines, nil
}
