package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// AddFlags defines a flag for every setting, named as its key. Pass the same set to Load once it is parsed.
func AddFlags(flags *pflag.FlagSet) {
	for _, s := range new(Default()).settings() {
		switch field := s.field.(type) {
		case *bool:
			flags.Bool(s.key, *field, s.usage)
		case *[]string: // A StringSlice would print a value that it cannot parse, which may be a secret.
			flags.StringArray(s.key, nil, s.usage)
		case *[]Credential:
			flags.String(s.key, "", s.usage)
		default: // As text, so that a value is judged alike wherever it is given.
			flags.String(s.key, fmt.Sprint(s.value()), s.usage)
		}
	}
}

// Variables returns the environment variable of each setting.
func Variables() (names []string) {
	for _, s := range new(Config).settings() {
		names = append(names, s.variable())
	}
	return names
}

// Load returns checked settings. A flag beats a variable such as LATCHKEY_NODE_ID, which beats
// the file at path, which beats Default. path may be empty, and flags nil. The error names each
// unknown key and bad value, but never a token or a secret.
func Load(path string, flags *pflag.FlagSet) (Config, error) {
	c, _, err := parse(path, readFiles([]string{path})[path], flags)
	if err == nil {
		err = c.settle(c.hasTokens())
	}
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

// values are the settings that are given, by their keys.
type values map[string]any

func parse(path string, f file, flags *pflag.FlagSet) (Config, values, error) {
	c, given, overrides := Default(), make(values), viper.New()
	if f.err != nil {
		return c, nil, fmt.Errorf("cannot read the config %s: %w", path, f.err)
	}
	if path != "" {
		tree, err := decode(path, []byte(f.text))
		if err == nil {
			err = given.collect("", tree, c.settings())
		}
		if err != nil {
			return c, nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	var errs []error
	for _, s := range c.settings() {
		errs = append(errs, overrides.BindEnv(s.key, s.variable()))
		if flags != nil && flags.Changed(s.key) {
			errs = append(errs, overrides.BindPFlag(s.key, flags.Lookup(s.key)))
		}
		if overrides.IsSet(s.key) {
			given[s.key] = overrides.Get(s.key)
		}
		if given[s.key] != nil {
			errs = append(errs, s.set(given[s.key]))
		}
	}
	for _, s := range c.settings() {
		if c.PathsFromConfig && given[s.key] != nil && !overrides.IsSet(s.key) {
			s.rebase(filepath.Dir(path))
		}
	}
	if given["node.id"] != nil && c.Node.IDFrom != "" {
		errs = append(errs, errors.New("node.id and node.id_from are both set; keep one"))
	}
	return c, given, errors.Join(errs...)
}

// collect takes in one section of a file. Viper would ignore an unknown key, and silently pick
// one of two spellings of a known one.
func (v values) collect(section string, tree map[string]any, settings []setting) (errs error) {
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		key, value := section+strings.ToLower(name), tree[name]
		inner, isSection := value.(map[string]any)
		_, given := v[key]
		i, keysInside := slices.IndexFunc(settings, func(s setting) bool { return s.key == key }), keysUnder(key+".", settings)
		var err error
		switch {
		case given:
			err = fmt.Errorf("%s is given twice; keep one", key)
		case i >= 0 && value == nil && !settings[i].isList():
			err = fmt.Errorf("%s has no value; give it one, or remove the line", key)
		case i >= 0:
			v[key] = value
		case keysInside == nil:
			err = fmt.Errorf("the key %q is unknown; choose from %s", key, strings.Join(keysUnder(section, settings), ", "))
		case isSection:
			err = v.collect(key+".", inner, settings)
		case value != nil:
			err = fmt.Errorf("%s is a section, and takes no value; its keys are %s", key, strings.Join(keysInside, ", "))
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

func keysUnder(prefix string, settings []setting) (keys []string) {
	for _, s := range settings {
		if strings.HasPrefix(s.key, prefix) {
			keys = append(keys, s.key)
		}
	}
	return keys
}
