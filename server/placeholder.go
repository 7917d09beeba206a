package server

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// placeholder matches what a shell or a template would have replaced: ${NAME},
// $(command) or {{ name }} anywhere, $NAME or %NAME% as the whole text or as the
// start of a path or an address. It is narrow, so that a random password passes.
var placeholder = regexp.MustCompile(`\$\{[A-Za-z_][\w.]*([:?-][^}]*)?\}|\$\([A-Za-z_<][\w ./-]*\)|\{\{[\w .|"'()-]+\}\}` +
	`|^(\$[A-Z_][A-Z0-9_]+|\$[a-z]+_[a-z_]+|%[A-Z_][A-Z0-9_]+%)($|/|:\d+$)`)

// checkPlaceholders refuses the settings that were meant to be filled in. As it
// stands, such a one is a token that anyone can guess, or a directory named ${HOME}.
func (c *Config) checkPlaceholders() error {
	for _, s := range c.settings() {
		if slices.ContainsFunc(s.texts(), placeholder.MatchString) {
			// The value is not quoted, in case it is a secret after all.
			return fmt.Errorf("%s holds a placeholder such as ${NAME}, which Latchkey does not expand; put the value itself "+
				"in the variable %s, in the flag --%[1]s, or in a config file that only the node can read", s.key, s.variable())
		}
	}
	if strings.HasPrefix(c.Node.DataDir, "~/") {
		return fmt.Errorf("node.data_dir %q begins with ~, which only a shell expands; write the whole path, or ./~ for a directory of that name", c.Node.DataDir)
	}
	return nil
}

// texts returns the free text in a setting's value.
func (s setting) texts() (texts []string) {
	switch field := s.field.(type) {
	case *string:
		return []string{*field}
	case *[]string:
		return *field
	case *authSection:
		for _, c := range credentialsOf(*field) {
			texts = append(texts, c.Name, c.Token, c.TokenFile)
			for _, g := range c.Grants {
				texts = append(texts, "/"+g.Prefix) // A prefix such as $SYS/ is an ordinary key's.
			}
		}
	}
	return texts
}
