package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	strictjson "sigs.k8s.io/json"
)

const maxConfigBytes = 1 << 20

var errTooLong = fmt.Errorf("it is over %v, so it is hardly a config; check the path", byteSize(maxConfigBytes))

// readText reads a file of settings as UTF-8, whatever its byte-order mark says.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(text, maxConfigBytes+1))
	if len(content) > maxConfigBytes {
		return nil, &os.PathError{Op: "read", Path: path, Err: errTooLong}
	}
	return content, err
}

// parseFile checks a file's keys and gives its values to v. The check comes first,
// since viper would silently pick one of two spellings of a key.
func parseFile(v *viper.Viper, path string, content []byte, settings []setting) error {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if !slices.Contains([]string{"yaml", "yml", "toml", "json"}, format) {
		return errors.New("the name must end in .yaml, .yml, .toml or .json, to tell the format")
	}
	decoder, err := viper.NewCodecRegistry().Decoder(format)
	if err != nil {
		return err
	}
	tree := make(map[string]any)
	if err := decoder.Decode(content, tree); err != nil {
		return explainSyntax(err, content)
	}
	switch format {
	case "yaml", "yml":
		err = checkYAML(content)
	case "json":
		err = checkJSONKeys(content)
	}
	if err != nil {
		return err
	}
	values := make(map[string]any)
	if err := collect(values, "", tree, settings); err != nil {
		return err
	}
	return v.MergeConfigMap(values)
}

// excerpt matches what a parser's error quotes of a value, which may be a secret.
var excerpt = regexp.MustCompile("`[^`]*`|'[^']{4,}'|interface \\{\\}\\{.*")

// A locatedError is one of the TOML parser's, whose text lacks the line.
type locatedError interface {
	error
	Position() (line, column int)
}

func explainSyntax(err error, content []byte) error {
	message := excerpt.ReplaceAllString(err.Error(), "...")
	if located, ok := errors.AsType[locatedError](err); ok {
		line, _ := located.Position()
		message = fmt.Sprintf("line %d: %s", line, message)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(content[:syntax.Offset], []byte("\n"))
		message = fmt.Sprintf("line %d: %s; JSON allows neither comments nor trailing commas", line, message)
	}
	if bytes.Contains(content, []byte("\n\t")) && strings.HasPrefix(message, "yaml") {
		message += "; YAML is indented with spaces, never tabs"
	}
	if bytes.Contains(content, []byte("```")) {
		message += "; remove the Markdown fence, ```, around the settings"
	}
	if before, _, found := bytes.Cut(content, []byte("\u00a0")); found {
		message += fmt.Sprintf("; line %d has a no-break space, which does not count as a space", 1+bytes.Count(before, []byte("\n")))
	}
	return errors.New(message)
}

// checkYAML refuses what the parser accepts, but would not read as it was meant.
func checkYAML(content []byte) error {
	documents := yaml.NewDecoder(bytes.NewReader(content))
	var first yaml.Node
	var second any
	_ = documents.Decode(&first) // It has been parsed before, so at worst it is empty.
	err := documents.Decode(&second)
	if second != nil || err != nil && !errors.Is(err, io.EOF) {
		return errors.New("a second YAML document follows the first, and would be ignored; remove the line --- between them")
	}
	return checkYAMLNode("", &first)
}

// octal matches the numbers that YAML reads in base 8, and a flag in base 10,
// with different results.
var octal = regexp.MustCompile(`^[-+]?0[0_]*[1-7]_*[0-7][0-7_]*$`)

// checkYAMLNode names a line and its key, but not the value, which may be a secret.
func checkYAMLNode(key string, n *yaml.Node) error {
	switch {
	case n.Tag == "!!int" && octal.MatchString(n.Value):
		return fmt.Errorf("line %d: %s has a leading zero, which is ambiguous, since YAML reads 010 as 8; "+
			"drop the zero, or put the value in quotes if it is text", n.Line, hideLong(key))
	case n.Tag != "" && !strings.HasPrefix(n.Tag, "!!"):
		return fmt.Errorf("line %d: a tag such as !env would be ignored, and the text after it taken as the value; "+
			"write the value itself, in quotes if ! is its first character", n.Line)
	}
	var errs []error
	for i, inner := range n.Content {
		innerKey := key
		if n.Kind == yaml.MappingNode { // Its content is keys and values in turn.
			innerKey = strings.TrimPrefix(key+"."+n.Content[i-i%2].Value, ".")
		}
		errs = append(errs, checkYAMLNode(innerKey, inner))
	}
	return errors.Join(errs...)
}

// checkJSONKeys refuses a repeated key, of which encoding/json keeps the last.
func checkJSONKeys(content []byte) error {
	repeats, err := strictjson.UnmarshalStrict(content, new(any), strictjson.DisallowDuplicateFields)
	for _, repeat := range repeats {
		if field, ok := errors.AsType[strictjson.FieldError](repeat); ok {
			repeat = givenTwice(field.FieldPath())
		}
		err = errors.Join(err, repeat)
	}
	return err
}

// longName matches a part of a key's path that may be a secret in the wrong place.
var longName = regexp.MustCompile(fmt.Sprintf(`[^.]{%d,}`, minSecretBytes))

func hideLong(key string) string { return longName.ReplaceAllString(key, "(hidden)") }

func givenTwice(key string) error {
	return fmt.Errorf("%s is given twice; keep one", hideLong(key))
}

// collect puts the settings of one section into values, under their full keys.
func collect(values map[string]any, section string, tree map[string]any, settings []setting) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		key, value := section+strings.ToLower(name), tree[name]
		inner, isSection := value.(map[string]any)
		_, given := values[key]
		i, keysInside := slices.IndexFunc(settings, func(s setting) bool { return s.key == key }), keysUnder(key+".", settings)
		var err error
		switch {
		case given:
			err = givenTwice(key)
		case i >= 0 && value == nil && !settings[i].isList():
			err = fmt.Errorf("%s has no value; give it one, or remove the line", key)
		case i >= 0:
			values[key], err = value, checkSpellings(key, value)
		case keysInside == nil:
			err = fmt.Errorf("the key %q is unknown; choose from %s", key, strings.Join(keysUnder(section, settings), ", "))
		case isSection:
			err = collect(values, key+".", inner, settings)
		case value != nil:
			err = fmt.Errorf("%s is a section, and takes no value; its keys are %s", key, strings.Join(keysInside, ", "))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// checkSpellings refuses an entry of a list that has one field in two letter cases.
func checkSpellings(key string, value any) error {
	list, _ := value.([]any)
	for i, entry := range list {
		fields, _ := entry.(map[string]any)
		given := make(map[string]bool)
		for name, inner := range fields {
			name = strings.ToLower(name)
			path := fmt.Sprintf("%s[%d].%s", key, i, name)
			if given[name] {
				return givenTwice(path)
			}
			if err := checkSpellings(path, inner); err != nil {
				return err
			}
			given[name] = true
		}
	}
	return nil
}

func keysUnder(prefix string, settings []setting) (keys []string) {
	for _, s := range settings {
		if strings.HasPrefix(s.key, prefix) {
			keys = append(keys, s.key)
		}
	}
	return keys
}
