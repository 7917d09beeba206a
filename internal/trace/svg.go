package trace

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// colours are dark enough to bear white text, and light enough for a dark page.
var colours = [kindCount]string{
	Lock: "#2b6fdb", Update: "#1a8548", Ack: "#70798a", Election: "#cf4520", Heartbeat: "#9a55c8", CatchUp: "#0e8190",
}

const (
	sectionPaint = `fill="#f0b429" fill-opacity="0.4" stroke="#c68a00"`
	fonts        = "Helvetica, Arial, sans-serif"
	minWidth     = 560.0
	// maxCaptionRunes cuts a key short where it is drawn.
	maxCaptionRunes = 24
)

// A canvas writes one picture. It uses no script, style or id, so the picture can
// be put into a page under any Content-Security-Policy, and more than once.
type canvas struct {
	*Trace
	*layout
	labeller
	out bytes.Buffer
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(&c.out, format+"\n", args...) }

// escape makes text fit for an attribute or an element. XML cannot hold every
// character, so those that do not print are spelt out.
func escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return html.EscapeString(b.String())
}

// exactly writes a time so that time.ParseDuration reads it back.
func exactly(d time.Duration) string { return fmt.Sprintf("%d.%09ds", d/time.Second, d%time.Second) }

func milliseconds(d time.Duration, decimals int) string {
	return fmt.Sprintf("%.*f ms", decimals, float64(d)/float64(time.Millisecond))
}

// SVG draws a page of the trace, in the ink of the page that it is put in.
func (t *Trace) SVG(q Query) []byte {
	c := &canvas{Trace: t, layout: newLayout(t.page(&q), len(t.lanes))}
	c.width = math.Ceil(max(c.width, minWidth))
	axis := c.y(len(t.lanes)-1) + 48
	height := axis + 58

	var more string
	if c.next != nil {
		more = fmt.Sprintf(` data-next="%s"`, exactly(c.next.At))
	}
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" `+
		`font-family="%s" font-size="12" text-anchor="middle" fill="currentColor"%s>`, c.width, height, fonts, more)
	c.drawLanes()
	c.drawTime(axis)
	for _, a := range c.arrows {
		c.ink = append(c.ink, a.segment)
	}
	for _, s := range c.layout.sections {
		c.drawSection(s)
	}
	// Captions have fewer places to choose from than arrows' labels, so they go first.
	captions := make(map[*event]string)
	for _, e := range c.layout.events {
		if text := caption(e); text != "" {
			weight := ""
			if e.messages == nil {
				weight = ` font-weight="bold"`
			}
			captions[e] = label(c.beside(c.centre(e), text), text, weight)
		}
	}
	for _, a := range c.arrows {
		c.drawArrow(a)
	}
	for _, e := range c.layout.events {
		var relations string
		if q.Relate {
			before, after, concurrent := c.relate(e)
			relations = fmt.Sprintf(` data-before="%d" data-after="%d" data-concurrent="%d"`, before, after, concurrent)
		}
		c.drawEvent(e, captions[e], relations)
	}
	c.drawLegend(axis + 40)
	c.printf(`</svg>`)
	return c.out.Bytes()
}

// label returns text whose middle line is at a place.
func label(at segment, text, attributes string) string {
	way := at.to.minus(at.from)
	middle := at.from.plus(way.times(0.5))
	return fmt.Sprintf(`<text transform="translate(%.1f %.1f) rotate(%.1f)" y="4"%s>%s</text>`,
		middle.x, middle.y, math.Atan2(way.y, way.x)*180/math.Pi, attributes, escape(text))
}

func (c *canvas) drawLanes() {
	for i, lane := range c.lanes {
		y, dashes := c.y(i), ""
		if !lane.recorded {
			dashes = ` stroke-dasharray="2 6"`
			c.printf(`<text x="16" y="%.0f" font-size="10" text-anchor="start">not recorded</text>`, y+20)
		}
		c.printf(`<g class="lane" data-node="%d"><text x="16" y="%.0f" font-size="13" font-weight="bold" text-anchor="start">node %[1]d</text>`+
			`<path d="M%.0[3]f %.0fH%.0f" stroke="currentColor" stroke-opacity="0.6" stroke-width="1.5"%s/></g>`,
			lane.node, y+4, laneStart, y, c.width-16, dashes)
		for _, edge := range []float64{-beadRadius / 2, beadRadius / 2} {
			c.ink = append(c.ink, segment{point{0, y + edge}, point{c.width, y + edge}})
		}
	}
}

// drawTime notes the real time under some of the events, and marks the pauses.
func (c *canvas) drawTime(y float64) {
	const tickGap = 96
	c.printf(`<g class="time" font-size="10" opacity="0.75"><path d="M%.0f %.0fH%.0f" stroke="currentColor" stroke-opacity="0.4"/>`, laneStart, y, c.width-16)
	c.printf(`<text x="16" y="%.0f" text-anchor="start">real time</text>`, y+3)
	free := 0.0
	for _, e := range c.layout.events {
		if x := c.x[e]; x >= free {
			c.printf(`<path d="M%.0f %.0fv6" stroke="currentColor"/><text x="%.0[1]f" y="%.0[3]f">%s</text>`, x, y-3, y+15, milliseconds(e.At, 2))
			free = x + tickGap
		}
	}
	for _, p := range c.pauses {
		c.printf(`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" fill-opacity="0.07"/><text x="%.0f" y="%.0f">+%s</text>`,
			p.x-pauseWidth/2, c.y(0)-32, pauseWidth, y-c.y(0)+32, p.x, y-6, milliseconds(p.length, 1))
	}
	c.printf(`</g>`)
}

func (c *canvas) drawSection(s *section) {
	left, right := c.place(s.entered), c.place(s.left)
	y := c.y(s.lane)
	c.printf(`<rect class="section" x="%.0f" y="%.0f" width="%.0f" height="26" rx="3" %s><title>node %d holds stripe %d</title></rect>`,
		left, y-13, right-left, sectionPaint, c.lanes[s.lane].node, s.stripe)
	if len(s.keys) == 0 {
		return
	}
	text := s.keys[0]
	if runes := []rune(text); len(runes) > maxCaptionRunes {
		text = string(runes[:maxCaptionRunes-1]) + "…"
	}
	if len(s.keys) > 1 {
		text += " and more"
	}
	c.printf("%s", label(c.beside(point{(left + right) / 2, y}, text), text, ` class="key" font-style="italic"`))
}

func (c *canvas) drawArrow(a arrow) {
	way := a.to.minus(a.from).unit()
	tip, dashes := a.to, ""
	if a.whole || a.about.Action == receive {
		// A bead is wider than it is tall, so a flat arrow meets it sooner.
		tip = tip.minus(way.times(beadRadius + 1 + way.x*(halfWidth(a.about)-beadRadius)))
	}
	if !a.whole {
		dashes = ` stroke-dasharray="4 3"`
	}
	var name string
	if caption(a.about) == "" {
		name = label(c.along(a.segment, a.about.Label), a.about.Label, "")
	}
	base, wing := tip.minus(way.times(9)), way.normal().times(3.5)
	left, right, colour := base.plus(wing), base.minus(wing), colours[a.about.Kind]
	c.printf(`<g class="message" data-kind="%s"><path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="1.4"%s/>`+
		`<path d="M%.1f %.1fL%.1f %.1f %.1f %.1fz" fill="%s"/>%s</g>`,
		a.about.Kind, a.from.x, a.from.y, base.x, base.y, colour, dashes,
		tip.x, tip.y, left.x, left.y, right.x, right.y, colour, name)
}

func (c *canvas) drawEvent(e *event, caption, attributes string) {
	p, half, rounding := c.centre(e), halfWidth(e), beadRadius
	if e.messages == nil {
		rounding = 2
	}
	vector, text := strings.ReplaceAll(strings.Trim(fmt.Sprint(e.vector), "[]"), " ", ","), escape(c.tell(e))
	c.printf(`<g class="event" data-node="%d" data-vector="%s" data-lamport="%d" data-kind="%s" data-at="%s" data-text="%s"%s><title>%s</title>`+
		`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" rx="%.0f" fill="%s"/><text x="%.0f" y="%.1f" font-size="10" font-weight="bold" fill="#fff">%d</text>%s</g>`,
		c.lanes[e.lane].node, vector, e.lamport, e.Kind, exactly(e.At), text, attributes, text,
		p.x-half, p.y-beadRadius, 2*half, 2*beadRadius, rounding, colours[e.Kind], p.x, p.y+3.5, e.lamport, caption)
}

// tell puts an event into words.
func (t *Trace) tell(e *event) string {
	text := fmt.Sprint("node ", t.lanes[e.lane].node)
	switch e.Action {
	case send:
		var to []cluster.NodeID
		for _, m := range e.messages {
			to = append(to, t.lanes[m.to].node)
		}
		text += fmt.Sprintf(" sends %s to %s", e.Label, listNodes(to))
	case receive:
		text += fmt.Sprintf(" receives %s from node %d", e.Label, e.Peer)
	case enter:
		text += fmt.Sprintf(" enters the critical section of stripe %d", e.Topic.Stripe)
	case exit:
		text += fmt.Sprintf(" leaves the critical section of stripe %d", e.Topic.Stripe)
	case apply:
		if e.Label == "" {
			text += " applies an update"
		} else {
			text += " passes over a " + e.Label + " update"
		}
	default:
		text += ": " + e.Label
	}
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

func (c *canvas) drawLegend(y float64) {
	x := 16.0
	entry := func(paint, text string) {
		c.printf(`<rect x="%.0f" y="%.0f" width="14" height="10" rx="2" %s/><text x="%.0f" y="%.0f">%s</text>`, x, y-9, paint, x+19, y, text)
		x += 32 + 0.8*textWidth(text)
	}
	c.printf(`<g class="legend" font-size="11" text-anchor="start">`)
	for kind := range kindCount {
		if slices.ContainsFunc(c.layout.events, func(e *event) bool { return e.Kind == kind }) {
			entry(`fill="`+colours[kind]+`"`, kind.String())
		}
	}
	if len(c.layout.sections) > 0 {
		entry(sectionPaint, "critical section")
	}
	note := "Numbers are Lamport times."
	if len(c.layout.events) == 0 {
		note = "No event matches."
	}
	c.printf(`<text x="%.0f" y="%.0f">%s</text></g>`, x, y, note)
}
