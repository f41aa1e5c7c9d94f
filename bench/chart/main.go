// Chart draws the headline rows of the benchmarks as an SVG bar chart of how many
// times better Troupe is than each peer.
//
//	go run ./bench -peers -json > results.jsonl
//	go run ./bench/chart < results.jsonl > docs/performance.svg
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/troupe-go/troupe/bench/measure"
)

// panel is the bars against one peer.
type panel struct {
	peer, title string
	base        float64 // each line of the grid is this many times the one before
	bars        []bar
}

type bar struct {
	row, label string
	ratio      float64
}

func headlines() []panel {
	return []panel{
		{"protoactor", "Actors, against Proto.Actor", 2, []bar{
			{row: "call-sync", label: "Remote call, 1 caller"},
			{row: "call-64", label: "Remote call, 64 callers"},
			{row: "call-1024", label: "Remote call, 1,024 callers"},
			{row: "call-64k", label: "Remote call with 64 KiB"},
			{row: "tell", label: "Remote one-way message"},
			{row: "local-call-sync", label: "Local call"},
			{row: "local-tell", label: "Local one-way message"},
			{row: "spawn", label: "Starting an actor"},
			{row: "idle-actor", label: "Memory of an idle actor"},
		}},
		{"ray", "Tasks and objects, against Ray", 10, []bar{
			{row: "start", label: "Start to first result"},
			{row: "task-sync", label: "One task at a time"},
			{row: "task-fanout", label: "1,000 tasks at once"},
			{row: "task-chain", label: "Chain of 500 tasks"},
			{row: "stream", label: "Streamed items"},
			{row: "recover", label: "Rebuild after a crash"},
			{row: "put-large", label: "Storing 64 MiB"},
			{row: "spill", label: "Spilling to disk"},
			{row: "transfer", label: "64 MiB between nodes"},
		}},
	}
}

func main() {
	if err := run(os.Args[1:], os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(args []string, in io.Reader, out io.Writer) error {
	if len(args) > 0 {
		return errors.New("it takes no arguments: give it the output of `go run ./bench -peers -json` on standard input")
	}
	figures, err := read(in)
	if err != nil {
		return err
	}
	panels := headlines()
	for _, p := range panels {
		for i, b := range p.bars {
			own, other := figures[key{"troupe", b.row}], figures[key{p.peer, b.row}]
			switch {
			case own.Value <= 0 || other.Value <= 0:
				err = errors.Join(err, fmt.Errorf("row %s needs a figure from troupe and one from %s: run bench with -peers -json", b.row, p.peer))
			case own.Rate() != other.Rate():
				err = errors.Join(err, fmt.Errorf("row %s is in %s, and in %s for %s", b.row, own.Unit, other.Unit, p.peer))
			}
			p.bars[i].ratio = own.Advantage(other)
		}
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, draw(panels))
	return err
}

type key struct{ peer, row string }

// read returns the last figure of each row at its usual size.
func read(in io.Reader) (map[key]measure.Result, error) {
	figures := map[key]measure.Result{}
	for lines, n := json.NewDecoder(in), 1; ; n++ {
		var r measure.Result
		if err := lines.Decode(&r); errors.Is(err, io.EOF) {
			return figures, nil
		} else if err != nil {
			return nil, fmt.Errorf("result %d is not a line of bench -json: %w", n, err)
		}
		if r.Scale <= 1 {
			figures[key{r.Peer, r.Row}] = r
		}
	}
}
