package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	strictjson "sigs.k8s.io/json"

	"github.com/latchkey-kv/latchkey/internal/base/bytesize"
)

const maxFileBytes = 1 << 20

var errTooLong = fmt.Errorf("it is over %v, so it is hardly a config; check the path", bytesize.Size(maxFileBytes))

// A file is some text, or why it could not be read. The reason leaves out the path,
// which may be a secret in the wrong place.
type file struct {
	text string
	err  error
}

// readFile reads UTF-8, or what a byte-order mark names. The info is nil if the file does not open.
func readFile(path string) (file, fs.FileInfo) {
	f, err := os.Open(path)
	if err != nil {
		return file{err: errors.Unwrap(err)}, nil
	}
	defer f.Close()
	info, _ := f.Stat()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return file{err: errTooLong}, info
	}
	return file{string(text), cmp.Or(errors.Unwrap(err), err)}, info
}

// files are what some paths held.
type files map[string]file

// readFiles skips the paths that are empty.
func readFiles(paths []string) files {
	read := make(files)
	for _, path := range paths {
		if path != "" {
			read[path], _ = readFile(path)
		}
	}
	return read
}

// decode reads the format that path names.
func decode(path string, text []byte) (tree map[string]any, err error) {
	tree = make(map[string]any)
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml":
		err = decodeYAML(text, &tree)
	case ".json":
		err = decodeJSON(text, &tree)
	case ".toml":
		err = decodeTOML(text, tree)
	default:
		err = errors.New("the name must end in .yaml, .yml, .toml or .json, to tell the format")
	}
	return tree, discreet(err)
}

// excerpt matches what an error quotes of a value, and any word that is long enough for a secret.
var excerpt = regexp.MustCompile("`[^`]*`|'[^']{4,}'|interface \\{\\}\\{.*|" + fmt.Sprintf(`[^\s."\[\]]{%d,}`, minSecretBytes))

func discreet(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(excerpt.ReplaceAllString(err.Error(), "..."))
}

// decodeJSON refuses a repeated key, of which encoding/json keeps the last.
func decodeJSON[T any](text []byte, into *T) error {
	repeats, err := strictjson.UnmarshalStrict(text, into, strictjson.DisallowDuplicateFields)
	if located, offset := strictjson.SyntaxErrorOffset(err); located {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:offset], []byte("\n")), err)
	}
	return errors.Join(append(repeats, err)...)
}

func decodeTOML(text []byte, tree map[string]any) error {
	decoder, err := viper.NewCodecRegistry().Decoder("toml")
	if err == nil {
		err = decoder.Decode(text, tree)
	}
	var located interface{ Position() (line, column int) }
	if errors.As(err, &located) {
		line, _ := located.Position()
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

// decodeYAML also refuses what the parser accepts, but would not read as it was meant.
func decodeYAML(text []byte, tree *map[string]any) error {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	var first yaml.Node
	var second any
	if err := documents.Decode(&first); err != nil && !errors.Is(err, io.EOF) { // The parser names no character.
		return fmt.Errorf("%w; common causes are a tab, a no-break space, a Markdown fence and a missing quote", err)
	}
	if err := documents.Decode(&second); second != nil || err != nil && !errors.Is(err, io.EOF) {
		return errors.New("a second YAML document follows the first, and would be ignored; remove the line --- between them")
	}
	return cmp.Or(checkYAML(&first), first.Decode(tree))
}

// octal matches the numbers that YAML reads in base 8, and a flag in base 10, with different results.
var octal = regexp.MustCompile(`^[-+]?0[0_]*[1-7]_*[0-7][0-7_]*$`)

func checkYAML(n *yaml.Node) (err error) {
	switch {
	case n.Tag == "!!int" && octal.MatchString(n.Value):
		return fmt.Errorf("line %d: a leading zero is ambiguous, since YAML reads 010 as 8; drop it, or put the value in quotes if it is text", n.Line)
	case n.Tag != "" && !strings.HasPrefix(n.Tag, "!!"):
		return fmt.Errorf("line %d: a tag such as !env would be ignored; write the value itself, in quotes if ! is its first character", n.Line)
	}
	for _, inner := range n.Content {
		err = errors.Join(err, checkYAML(inner))
	}
	return err
}
