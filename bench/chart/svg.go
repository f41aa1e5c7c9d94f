package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The layout, in pixels. Panels stand side by side.
const (
	panelWidth = 430
	margin     = 16
	labelWidth = 186
	plotWidth  = 176 // the rest of a panel is for the figure after the longest bar
	top        = 46
	rowHeight  = 24
	barHeight  = 14
	bottom     = 54
)

// The chart has a background of its own, so it is legible on a page of either theme.
const style = `<style>
svg { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
.card { fill: #fff; stroke: #d1d9e0 } text { fill: #1f2328 } .note { fill: #59636e; font-size: 12px } .strong { font-weight: 600 }
line { stroke: #e4e8ec } .par { stroke: #59636e } .better { fill: #2f74d0 } .worse { fill: #c8621b }
@media (prefers-color-scheme: dark) {
.card { fill: #151b23; stroke: #3d444d } text { fill: #f0f6fc } .note { fill: #9198a1 }
line { stroke: #2a313c } .par { stroke: #9198a1 } .better { fill: #4c93f0 } .worse { fill: #e8873d }
}
</style>
`

const note = "How many times better Troupe is, on logarithmic scales. Troupe uses TLS, and the peers no encryption."

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y float64, class, anchor, text string) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%.1f\" class=%q text-anchor=%q>%s</text>\n", x, y, class, anchor, html.EscapeString(text))
}

func draw(panels []panel) string {
	rows := 0
	for _, p := range panels {
		rows = max(rows, len(p.bars))
	}
	width, height := len(panels)*panelWidth, top+rows*rowHeight+bottom
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, height)
	fmt.Fprintf(&c, "\n<title>%s</title>\n%s", note, style)
	fmt.Fprintf(&c, "<rect class=\"card\" x=\"0.5\" y=\"0.5\" width=\"%d\" height=\"%d\" rx=\"6\"/>\n", width-1, height-1)
	for i, p := range panels {
		c.panel(p, float64(i*panelWidth+margin))
	}
	c.text(margin, float64(height-14), "note", "start", note)
	return c.String() + "</svg>\n"
}

// panel draws bars that start at parity, and go left where Troupe is worse.
func (c *canvas) panel(p panel, left float64) {
	power := func(ratio float64) float64 { return math.Log2(ratio) / math.Log2(p.base) }
	least, most := 0.0, 1.0
	for _, b := range p.bars {
		least, most = min(least, math.Floor(power(b.ratio))), max(most, math.Ceil(power(b.ratio)))
	}
	x := func(power float64) float64 { return left + labelWidth + plotWidth*(power-least)/(most-least) }

	c.text(left, 28, "strong", "start", p.title)
	end := top + len(p.bars)*rowHeight
	for n := least; n <= most; n++ {
		class := "grid"
		if n == 0 {
			class = "par"
		}
		fmt.Fprintf(c, "<line class=%q x1=\"%.1f\" x2=\"%.1[2]f\" y1=\"%d\" y2=\"%d\"/>\n", class, x(n), top, end)
		c.text(x(n), float64(end+16), "note", "middle", fmt.Sprintf("%gx", math.Pow(p.base, n)))
	}
	for i, b := range p.bars {
		middle, from, to, class := float64(top+i*rowHeight+rowHeight/2), x(0), x(power(b.ratio)), "better"
		if to < from {
			from, to, class = to, from, "worse"
		}
		c.text(left, middle+4.5, "label", "start", b.label)
		fmt.Fprintf(c, "<rect class=%q x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\"/>\n", class, from, middle-barHeight/2, to-from, barHeight)
		c.text(to+6, middle+4.5, "strong", "start", times(b.ratio))
	}
}

func times(ratio float64) string {
	switch {
	case ratio < 1:
		return fmt.Sprintf("%.2fx", ratio)
	case ratio < 9.95:
		return fmt.Sprintf("%.1fx", ratio)
	}
	return fmt.Sprintf("%.0fx", ratio)
}
