package main

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/bench/rows"
	"github.com/troupe-go/troupe/internal/assert"
)

// level gives every headline row the same figure from Troupe and its peer.
func level() (lines string) {
	for _, p := range headlines() {
		for _, b := range p.bars {
			lines += line("troupe", b.row, 6, "ops/s") + line(p.peer, b.row, 6, "ops/s")
		}
	}
	return lines
}

func line(peer, row string, value float64, unit string) string {
	return fmt.Sprintf(`{"peer":%q,"row":%q,"value":%v,"unit":%q}`+"\n", peer, row, value, unit)
}

func TestBarsShowRatesAndCostsOnEitherSideOfParity(t *testing.T) {
	in := level() + line("troupe", "tell", 3, "ops/s") + line("troupe", "start", 0.01, "s") + line("ray", "start", 2, "s") +
		`{"peer":"troupe","row":"spawn","value":42,"unit":"ops/s","scale":10}`
	var out strings.Builder
	assert.OK(t, run(nil, strings.NewReader(in), &out), xml.Unmarshal([]byte(out.String()), new(struct{})))
	assert.Says(t, out.String(), ">0.50x<", ">200x<", `class="worse" x="202.0" y="147.0" width="88.0"`)
	assert.Equal(t, "the scaled row is drawn", strings.Contains(out.String(), ">7.0x<"), false)
}

func TestBadInputIsNamedAndNothingIsDrawn(t *testing.T) {
	for in, want := range map[string]string{
		"":                                     "row call-sync needs a figure",
		"row  value  unit":                     "result 1 is not",
		level() + line("ray", "spill", 0, "s"): "row spill needs a figure",
		level() + line("ray", "spill", 1, "s"): "row spill is in ops/s, and in s for ray",
	} {
		var out strings.Builder
		assert.Says(t, run(nil, strings.NewReader(in), &out), want)
		assert.Equal(t, "the output", out.String(), "")
	}
}

func TestEveryHeadlineIsARowWithAPeer(t *testing.T) {
	for _, p := range headlines() {
		for _, b := range p.bars {
			assert.Equal(t, b.row+" has a peer", rows.Targets[b.row].Peer != nil, true)
		}
	}
}
