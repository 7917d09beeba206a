package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxConfigBytes = 1 << 20

// AddFlags defines a flag for every setting, named as its key: --node.id,
// --http.listen and so on. Pass the same set to LoadConfig once it is parsed.
func AddFlags(flags *pflag.FlagSet) {
	defaults := DefaultConfig()
	for _, s := range defaults.settings() {
		switch field := s.field.(type) {
		case *bool:
			flags.Bool(s.key, *field, s.usage)
		case *[]string:
			flags.StringSlice(s.key, *field, s.usage)
		default: // As text, so that a value is judged alike wherever it is given.
			var text string
			if !s.isList() {
				text = fmt.Sprint(s.value())
			}
			flags.String(s.key, text, s.usage)
		}
	}
}

func (s setting) value() any { return reflect.ValueOf(s.field).Elem().Interface() }

// LoadConfig returns checked settings. A flag beats an environment variable such
// as LATCHKEY_NODE_ID, which beats the YAML, TOML or JSON file at path, which
// beats DefaultConfig. path may be empty, and flags nil.
//
// The error names each unknown key and bad value, but never a token or a secret.
func LoadConfig(path string, flags *pflag.FlagSet) (Config, error) {
	var content []byte
	if path != "" {
		var err error
		if content, err = readConfig(path); err != nil {
			return Config{}, err
		}
	}
	config, _, err := parseConfig(path, content, flags)
	return config, err
}

func readConfig(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	defer file.Close()
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(text, maxConfigBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	if len(content) > maxConfigBytes {
		return nil, fmt.Errorf("%s is over %v, so it is hardly a config; check the path", path, byteSize(maxConfigBytes))
	}
	return content, nil
}

// parseConfig also returns the sources, which know what was left to its default.
func parseConfig(path string, content []byte, flags *pflag.FlagSet) (Config, *viper.Viper, error) {
	config, sources := DefaultConfig(), viper.New()
	settings := config.settings()
	if path != "" {
		if err := parseFile(sources, path, content, settings); err != nil {
			return Config{}, nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	var errs []error
	for _, s := range settings {
		errs = append(errs, sources.BindEnv(s.key, "LATCHKEY_"+strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))))
		if flags != nil && flags.Changed(s.key) {
			errs = append(errs, sources.BindPFlag(s.key, flags.Lookup(s.key)))
		}
		if sources.IsSet(s.key) {
			errs = append(errs, s.set(sources.Get(s.key)))
		}
	}
	if sources.IsSet("node.id") && config.Node.IDFrom != "" {
		errs = append(errs, errors.New("node.id and node.id_from are both set; keep one"))
	}
	err := errors.Join(errs...)
	if err == nil {
		err = config.settle()
	}
	if err != nil {
		return Config{}, nil, err
	}
	return config, sources, nil
}

// excerpt matches what a parser's error quotes of a value, which may be a secret.
var excerpt = regexp.MustCompile("`[^`]*`|'[^']{4,}'|(?:interface \\{\\}|float|number)[{( ]\"[^\n]*")

func parseFile(v *viper.Viper, path string, content []byte, settings []setting) error {
	switch format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); format {
	case "yaml", "yml", "toml", "json":
		v.SetConfigType(format)
	default:
		return errors.New("the name must end in .yaml, .yml, .toml or .json, to tell the format")
	}
	if err := v.ReadConfig(bytes.NewReader(content)); err != nil {
		message := excerpt.ReplaceAllString(errors.Unwrap(err).Error(), "...")
		if located, ok := errors.AsType[locatedError](err); ok {
			line, _ := located.Position()
			message = fmt.Sprintf("line %d: %s", line, message)
		}
		if bytes.Contains(content, []byte("\n\t")) && strings.HasPrefix(message, "yaml") {
			message += "; YAML is indented with spaces, never tabs"
		}
		return errors.New(message)
	}
	var errs []error
	for _, key := range slices.Sorted(slices.Values(v.AllKeys())) {
		errs = append(errs, checkKey(key, v.Get(key) != nil, settings))
	}
	return errors.Join(errs...)
}

// A locatedError is one of the TOML parser's, whose text lacks the line.
type locatedError interface {
	error
	Position() (line, column int)
}

// checkKey judges a key of the file.
func checkKey(key string, hasValue bool, settings []setting) error {
	for _, s := range settings {
		switch {
		case key == s.key && !hasValue && !s.isList():
			return fmt.Errorf("%s has no value; give it one, or remove the line", key)
		case key == s.key:
			return nil
		case strings.HasPrefix(key, s.key+".") && s.isList(): // The rest of the key may be a secret.
			return fmt.Errorf("%s must be a list; in YAML, begin each entry with a dash", s.key)
		}
	}
	if inside := keysUnder(key+".", settings); inside != nil {
		if hasValue {
			return fmt.Errorf("%s is a section, and takes no value; its keys are %s", key, strings.Join(inside, ", "))
		}
		return nil
	}
	section, _, _ := strings.Cut(key, ".")
	choices := keysUnder(section+".", settings)
	if choices == nil {
		choices = keysUnder("", settings)
	}
	return fmt.Errorf("the key %q is unknown; choose from %s", key, strings.Join(choices, ", "))
}

func keysUnder(prefix string, settings []setting) (keys []string) {
	for _, s := range settings {
		if strings.HasPrefix(s.key, prefix) {
			keys = append(keys, s.key)
		}
	}
	return keys
}
