package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its blocks of code.
func prose(tree fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(tree, page)
	return fenced.ReplaceAllString(string(text), ""), err
}

// resolve checks that a file exists, and that it has the heading, if one is named.
func resolve(tree fs.FS, file, anchor string) error {
	if anchor == "" {
		_, err := fs.Stat(tree, file)
		return err
	}
	text, err := prose(tree, file)
	if err != nil {
		return err
	}
	for _, h := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", file)
}

// brokenLinks returns the relative links of a page that lead nowhere.
func brokenLinks(t *testing.T, tree fs.FS, page string) (broken []string) {
	text, err := prose(tree, page)
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		file, anchor, _ := strings.Cut(l[1], "#")
		if file == "" {
			file = path.Base(page)
		}
		if !strings.Contains(file, ":") && resolve(tree, path.Join(path.Dir(page), file), anchor) != nil {
			broken = append(broken, l[1])
		}
	}
	return broken
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	tree := os.DirFS("../../..")
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "docs/internals/*.md"} {
		pages, err := fs.Glob(tree, pattern)
		if err != nil || len(pages) == 0 {
			t.Fatalf("found no page like %s: %v", pattern, err)
		}
		for _, page := range pages {
			for _, target := range brokenLinks(t, tree, page) {
				t.Errorf("%s links to %s, which does not exist", page, target)
			}
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	tree := fstest.MapFS{
		"main.go": {},
		"docs/a.md": {Data: []byte("# The `first` page\n[a](../main.go) [b](#the-first-page) [c](https://example.com) `[d](code)`\n" +
			"[e](gone.md) [f](a.md#comment)\n```sh\n# comment\n```\n")},
	}
	if got := brokenLinks(t, tree, "docs/a.md"); !slices.Equal(got, []string{"gone.md", "a.md#comment"}) {
		t.Errorf("the broken links are %v", got)
	}
}
