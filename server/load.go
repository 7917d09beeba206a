package server

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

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
			flag := flags.Lookup(s.key)
			flag.Value = listFlag{flag.Value.(sliceValue)}
		default: // As text, so that a value is judged alike wherever it is given.
			var text string
			if !s.isList() {
				text = fmt.Sprint(s.value())
			}
			flags.String(s.key, text, s.usage)
		}
	}
}

type sliceValue interface {
	pflag.Value
	pflag.SliceValue
}

// A listFlag takes any text. pflag reads a list as CSV, and where a quotation mark
// breaks that, it prints the whole value, which may be a secret.
type listFlag struct{ sliceValue }

func (f listFlag) Set(text string) error {
	err := f.sliceValue.Set(text)
	if err == nil {
		return nil
	}
	// As one quoted field it is valid CSV, and entries splits that at its commas.
	return f.sliceValue.Set(`"` + strings.ReplaceAll(text, `"`, `""`) + `"`)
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
		content, err = readText(path)
		if err != nil {
			return Config{}, fmt.Errorf("cannot read the config: %w", err)
		}
	}
	config, _, err := parseConfig(path, content, flags)
	if err == nil {
		err = config.settle(config.hasTokens())
	}
	if err != nil {
		return Config{}, err
	}
	return config, nil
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
		errs = append(errs, sources.BindEnv(s.key, s.variable()))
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
	return config, sources, errors.Join(errs...)
}
