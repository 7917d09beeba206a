// Package report words figures, and sets them in tables and a chart.
package report

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Table is a titled grid of text.
type Table struct {
	Title  string     `json:"title"`
	Header []string   `json:"header"`
	Rows   [][]string `json:"rows"`
	Note   string     `json:"note,omitempty"`
}

// Add appends a row, with a cell for each column.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Markdown pads the columns, so that the table also reads well on a terminal.
func (t *Table) Markdown() string {
	widths := make([]int, len(t.Header))
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell), len("---"))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}

	var out strings.Builder
	fmt.Fprintf(&out, "### %s\n\n", t.Title)
	for _, row := range append([][]string{t.Header, rule}, t.Rows...) {
		for i, cell := range row {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
	if t.Note != "" {
		fmt.Fprintf(&out, "\n%s\n", t.Note)
	}
	return out.String()
}
