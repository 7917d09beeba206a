package trace

import (
	"encoding/xml"
	"fmt"
	"time"
)

// A Drawing is the output of Trace.SVG, read back by a client of the API.
type Drawing struct {
	Width  float64 `xml:"width,attr"`
	Height float64 `xml:"height,attr"`
	// Next is the time at which the next page begins, or empty.
	Next   string `xml:"data-next,attr"`
	Groups []struct {
		Class string `xml:"class,attr"`
		At    string `xml:"data-at,attr"`
	} `xml:"g"`
}

// ReadDrawing parses a diagram.
func ReadDrawing(svg []byte) (Drawing, error) {
	var d Drawing
	err := xml.Unmarshal(svg, &d)
	return d, err
}

// Times returns those of the events, in order.
func (d Drawing) Times() (times []time.Duration) {
	for _, g := range d.Groups {
		if at, err := time.ParseDuration(g.At); g.Class == "event" && err == nil {
			times = append(times, at)
		}
	}
	return times
}

// Mount puts a diagram on a white card with a title. A file that stands alone
// cannot know the colour of the page behind it.
func Mount(title string, svg []byte) ([]byte, error) {
	const titleHeight, titleScale = 32, 1.25
	d, err := ReadDrawing(svg)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" color="#1f2328">
<title>%[3]s</title><rect width="100%%" height="100%%" rx="8" fill="#fff"/>
<text x="16" y="28" font-family="%s" font-size="15" font-weight="bold" fill="currentColor">%[3]s</text>
<g transform="translate(0 %[5]d)">
%s</g>
</svg>
`, max(d.Width, titleScale*textWidth(title)), d.Height+titleHeight, escape(title), fonts, titleHeight, svg), nil
}
