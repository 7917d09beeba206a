package compat

import (
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

const apiFile = "testdata/api.txt"

var recordAPI = flag.Bool("record-api", false, "write the present API to "+apiFile)

func TestAPI(t *testing.T) {
	present := list(publicPackages(t)...)
	if *recordAPI {
		must(t, os.WriteFile(apiFile, []byte(strings.Join(present, "\n")+"\n"), 0o644))
	}
	recorded, err := os.ReadFile(apiFile)
	must(t, err)
	promised := strings.FieldsFunc(string(recorded), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(promised, present); len(broken) > 0 {
		t.Errorf("released API is gone or changed; keep it, and add beside it:\n- %s\nnew since the record:\n+ %s",
			strings.Join(broken, "\n- "), strings.Join(without(present, promised), "\n+ "))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// publicPackages reads the compiler's own record of each package that another
// module can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	var public []string
	for path := range strings.FieldsSeq(run(t, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"...")) {
		if !strings.Contains(path, "/internal/") {
			public = append(public, path)
		}
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(strings.TrimSpace(run(t, "go", "list", "-export", "-f", "{{.Export}}", path)))
	})
	for _, path := range public {
		// This keeps go test from answering out of its cache after an edit there.
		_, err := os.ReadDir("../../../" + strings.TrimPrefix(path, module))
		must(t, err)
		p, err := load.Import(path)
		must(t, err)
		packages = append(packages, p)
	}
	return packages
}

func TestListingTellsBreaksFromGrowth(t *testing.T) {
	listSource := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", "package p;"+source, 0)
		must(t, err)
		p, err := (&types.Config{IgnoreFuncBodies: true}).Check(module+"p", files, []*ast.File{file}, nil)
		must(t, err)
		return list(p)
	}
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F()", "func G()", true},
		{"func F(int)", "func F(int64)", true},
		{"func F([]int)", "func F(...int)", true},
		{"func F(a int) (n int)", "func F(b int) int; func G()", false},
		{"const C = 1", "const C = 2", true},
		{"var V int", "var V bool", true},
		{"type T struct{ A, B int }", "type T struct{ A int }", true},
		{"type T struct{ a int; N struct{ A int } }", "type T struct{ N struct{ A, B int }; C int }", false},
		{"type T struct{}", "type T struct{ f func() }", true},
		{"type T int; func (T) M()", "type T int; func (*T) M()", true},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
		{"type I interface{ M() }", "type I interface{ M(int) }", true},
		{"type I interface{ m() }", "type I interface{ m(); N() }", false},
		{"type t struct{ A int }; func F() []*t", "type t struct{}; func F() []*t", true},
	} {
		if broken := without(listSource(c.before), listSource(c.after)); (len(broken) > 0) != c.breaks {
			t.Errorf("from %q to %q, the breaks are %q", c.before, c.after, broken)
		}
	}
}
