package compare

import (
	"fmt"
	"io"
	"strings"

	"github.com/troupe-go/troupe/bench/measure"
)

// table prints each row as soon as it is measured, so its columns have fixed widths.
type table struct {
	out                    io.Writer
	peers, growth, started bool
}

var columnWidths = []int{-19, 7, -6, 8, 8, 8, 7, -11, 7, 7, -11, -11}

const growthColumn = 6

func (t *table) print(cells []string) {
	var line string
	for i, cell := range cells {
		if i == growthColumn && !t.growth {
			continue
		}
		line += fmt.Sprintf("%*s  ", columnWidths[i], cell)
	}
	fmt.Fprintln(t.out, strings.TrimRight(line, " "))
}

// add prints the suite's result, and beside it its growth and the peer's result, if there are any.
func (t *table) add(results []measure.Result, target Target) {
	if !t.started {
		t.started = true
		header := []string{"row", "value", "unit", "p50", "p99", "p99.9", "growth"}
		if t.peers {
			header = append(header, "peer", "value", "ratio", "first", "final")
		}
		t.print(header)
	}
	own := results[0]
	cells := []string{own.Row, quantity(own.Value), own.Unit, latency(own.P50), latency(own.P99), latency(own.P999), "-"}
	if large := results[len(results)-1]; large.Scale > 1 {
		results = results[:len(results)-1]
		growth := own.Advantage(large)
		if own.Rate() {
			growth *= float64(large.Scale)
		}
		cells[growthColumn] = fmt.Sprintf("%.1fx", growth)
	}
	if len(results) > 1 {
		peer := results[1]
		ratio := own.Advantage(peer)
		cells = append(cells, peer.Peer, quantity(peer.Value), fmt.Sprintf("%.2fx", ratio), verdict(ratio, target.First), verdict(ratio, target.Final))
	}
	t.print(cells)
}

func quantity(v float64) string {
	switch {
	case v >= 999.5e3:
		return fmt.Sprintf("%.3gM", v/1e6)
	case v >= 999.5:
		return fmt.Sprintf("%.3gk", v/1e3)
	}
	return fmt.Sprintf("%.3g", v)
}

func latency(micros float64) string {
	switch {
	case micros == 0:
		return "-"
	case micros >= 999.5e3:
		return quantity(micros/1e6) + "s"
	case micros >= 999.5:
		return quantity(micros/1e3) + "ms"
	}
	return quantity(micros) + "µs"
}

func verdict(ratio, target float64) string {
	switch {
	case target == 0:
		return "-"
	case ratio < target:
		return fmt.Sprintf("%gx missed", target)
	}
	return fmt.Sprintf("%gx met", target)
}
