// Package console holds the web console: a page, its ES modules and its style
// sheets, served just as they are written. The files are public and hold no data.
// All that the page shows, it fetches from the HTTP API with its user's token.
package console

import (
	"embed"
	"net/http"
	"path"
)

// Page is the name of the file that loads the others, from console/NAME beside it.
const Page = "index.html"

//go:embed static
var static embed.FS

// policy lets the page run its own files, call its own node, and do nothing else.
// Trusted Types make the browser refuse any string that would be parsed as markup,
// except by the one policy that reads diagrams.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types diagram"

// types does not ask the host, whose tables may give a module a type that browsers refuse.
var types = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with the named file. If there is none it writes nothing, and
// returns false.
func Serve(w http.ResponseWriter, name string) bool {
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		return false
	}
	h := w.Header()
	h.Set("Content-Type", types[path.Ext(name)])
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	// Or an upgrade could leave a browser with modules of two versions.
	h.Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) // It fails only if the browser has gone.
	return true
}
