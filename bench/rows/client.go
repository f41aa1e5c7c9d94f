package rows

// This file is what the rows that are compared with Ray have in common.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/measure"
)

// clientRow runs work on a Client node that has joined a worker process, which
// hosts one counter and has the code of everything that this package defines.
func clientRow(name, unit string, cfg troupe.Config, work clusterWork) measure.Row {
	return measure.Row{Name: name, Unit: unit, Run: func(ctx context.Context, env *measure.Env) (measure.Result, error) {
		addr, err := env.StartWorker(ctx, countersWorker, "1")
		if err != nil {
			return measure.Result{}, err
		}
		cfg.Client, cfg.Join = true, []string{addr}
		node, err := troupe.Start(ctx, cfg)
		if err != nil {
			return measure.Result{}, err
		}
		r, err := work(ctx, &cluster{Node: node, env: env})
		return r, errors.Join(err, node.Close())
	}}
}

// bulkRate is measure.Steady in GiB a second, for rounds that each move so many bytes.
func bulkRate(window time.Duration, bytes int, round func() error) (measure.Result, error) {
	r, err := measure.Steady(window, bytes, round)
	r.Value /= gib
	return r, err
}

func expect(got, want int) error {
	if got != want {
		return fmt.Errorf("got %d, and should have got %d", got, want)
	}
	return nil
}
