package rows

// The rows of the troupe command. Each times a process from its start to its
// end. The process is this program, running what cmd/troupe's main does.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
	"github.com/troupe-go/troupe/cli"
	"github.com/troupe-go/troupe/state"
	"github.com/troupe-go/troupe/tasks"
)

const commandWorker = "command"

// stall runs until it is cancelled.
var stall = tasks.Define("bench.stall", func(ctx context.Context, _ int) (int, error) {
	<-ctx.Done()
	return 0, nil
})

// serveCommand answers with what a command prints.
func serveCommand(ctx context.Context, args string, serve func(output string)) error {
	var out strings.Builder
	root := cli.New()
	root.SetArgs(strings.Fields(args))
	root.SetOut(&out)
	err := root.ExecuteContext(ctx)
	if err == nil {
		serve(out.String())
	}
	return err
}

// A commandCheck checks a command's output on its run-th run, on a node that has n of everything.
type commandCheck func(output string, n, run int) error

func commandRows() []measure.Row {
	rows := func(suffix string, n int) []measure.Row {
		return []measure.Row{
			commandRow("cmd-status"+suffix, n, "status --json", func(output string, n, _ int) error {
				var page state.Page[state.Node]
				if err := json.Unmarshal([]byte(output), &page); err != nil || len(page.Rows) != 1 {
					return cmp.Or(err, expect(len(page.Rows), 1))
				}
				return expect(page.Rows[0].Actors, n)
			}),
			commandRow("cmd-actors"+suffix, n, "actors --json", listed(1)),
			commandRow("cmd-tasks"+suffix, n, "tasks --json", listed(1)),
			commandRow("cmd-objects"+suffix, n, "objects --json", listed(2)), // with the tasks' results
			commandRow("cmd-call"+suffix, n, "call "+workload.CounterName(0)+" add 1", func(output string, _, run int) error {
				total, err := strconv.Atoi(strings.TrimSpace(output))
				return cmp.Or(err, expect(total, run))
			}),
		}
	}
	return slices.Concat(rows("", 10), measure.Sized(measure.Slow(rows("-large", 10_000)...)...))
}

func listed(each int) commandCheck {
	return func(output string, n, _ int) error {
		var page state.Page[json.RawMessage]
		err := json.Unmarshal([]byte(output), &page)
		return cmp.Or(err, expect(page.Total, each*n), expect(len(page.Rows), min(each*n, 100)))
	}
}

// commandRow runs a command on a node with so many named actors, objects and unfinished tasks.
func commandRow(name string, usual int, args string, check commandCheck) measure.Row {
	return measure.Row{Name: name, Unit: "s", Run: func(ctx context.Context, env *measure.Env) (r measure.Result, err error) {
		node, err := troupe.Start(ctx, troupe.Config{})
		if err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, node.Close()) }()
		n := env.Size(usual)
		if _, err := spawnCounters(ctx, node, n); err != nil {
			return r, err
		}
		refs, err := putInts(ctx, node, n)
		if err != nil {
			return r, err
		}
		pending, cancel := context.WithCancel(ctx)
		defer cancel()
		for i := range n {
			refs = append(refs, stall.Go(pending, node, i))
		}
		defer release(refs)
		runtime.GC()
		runs := 0
		r, err = measure.Rate(env.Window, 1, func() error {
			output, err := env.RunWorker(ctx, commandWorker, args+" --join "+node.Addr())
			runs++
			return cmp.Or(err, check(output, n, runs))
		})
		return measure.Result{Value: 1 / r.Value}, err
	}}
}
