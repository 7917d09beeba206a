package report

import (
	"fmt"
	"html"
	"strings"
)

// A Chart is groups of horizontal bars. Each group has a scale of its own,
// which starts at zero.
type Chart struct {
	Title  string
	Groups []Group
}

// A Group is the bars of one workload.
type Group struct {
	Title string
	Bars  []Bar
}

// A Bar is a median rate, with a whisker across its range.
type Bar struct {
	Label          string
	Rate, Min, Max float64
	Ours           bool
}

// The chart paints its own background, so it stays readable on a page whose
// theme is not the one that the browser prefers.
const chartStyle = `text{font:13px system-ui,sans-serif;fill:#1f2328}.title{font-weight:600}
.page{fill:#fff}.ours{fill:#0969da}.theirs{fill:#afb8c1}line{stroke:#1f2328}
@media (prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.ours{fill:#4493f8}.theirs{fill:#656c76}line{stroke:#e6edf3}}`

// SVG draws the chart.
func (c Chart) SVG() string {
	const (
		width, margin = 760, 16
		left, span    = 176, 500 // Of the bars.
		row, gap      = 20, 14
	)
	var body strings.Builder
	y := margin + row
	fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\">%s</text>\n", margin, y-6, html.EscapeString(c.Title))
	for _, group := range c.Groups {
		y += gap + row
		fmt.Fprintf(&body, "<text class=\"title\" x=\"%d\" y=\"%d\">%s</text>\n", margin, y-6, html.EscapeString(group.Title))
		var most float64
		for _, bar := range group.Bars {
			most = max(most, bar.Max)
		}
		x := func(rate float64) float64 { return left + span*rate/most }
		for _, bar := range group.Bars {
			class := "theirs"
			if bar.Ours {
				class = "ours"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, html.EscapeString(bar.Label))
			fmt.Fprintf(&body, `<rect class="%s" x="%d" y="%d" width="%.1f" height="14"/>`, class, left, y+3, x(bar.Rate)-left)
			fmt.Fprintf(&body, `<line x1="%.1f" x2="%.1f" y1="%d" y2="%[3]d"/>`, x(bar.Min), x(bar.Max), y+10)
			fmt.Fprintf(&body, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", x(bar.Max)+6, y+14, Rate(bar.Rate))
			y += row
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
<style>%s</style>
<rect class="page" width="100%%" height="100%%" rx="6"/>
%s</svg>
`, width, y+margin, html.EscapeString(c.Title), chartStyle, &body)
}
