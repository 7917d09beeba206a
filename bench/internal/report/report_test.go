package report

import (
	"encoding/xml"
	"slices"
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{Ratio(0.79).Standing(), "0.79× behind"},
		{Ratio(0.8).Standing(), "0.80× level"},
		{Ratio(1.2).Standing(), "1.20× level"},
		{Ratio(1.21).Standing(), "1.21× ahead"},
		{RatioOf(5.0, 0).Standing(), Absent},
		{RatioOf(0, 5.0).Percent(), Absent},
		{RatioOf(1.0, 4).Percent(), "25.0%"},
		{Rate(1234567), "1,230,000"},
		{Rate(99.97), "100"},
		{Time(1500 * time.Microsecond), "1.50 ms"},
		{Bytes(64_000), "64.0 KB"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestMarkdownAlignsColumns(t *testing.T) {
	table := Table{Title: "T", Header: []string{"Time", "N"}}
	table.Add("10 µs", "1")
	const want = "### T\n\n| Time  | N   |\n| ----- | --- |\n| 10 µs | 1   |\n"
	if got := table.Markdown(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestBarsAreToScale(t *testing.T) {
	chart := Chart{Title: "a < b & c", Groups: []Group{{Title: "PUT", Bars: []Bar{
		{Label: "fast", Rate: 80, Min: 70, Max: 100}, {Label: "slow", Rate: 20, Min: 20, Max: 20},
	}}}}
	type rect struct {
		Width string `xml:"width,attr"`
	}
	var svg struct {
		Rects []rect `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(chart.SVG()), &svg); err != nil {
		t.Fatal(err)
	}
	if want := []rect{{"100%"}, {"400.0"}, {"100.0"}}; !slices.Equal(svg.Rects, want) {
		t.Errorf("got widths %v, want %v", svg.Rects, want)
	}
}
