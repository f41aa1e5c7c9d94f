// Sort orders ten times more random numbers than its three worker processes
// have object memory, by map, shuffle and reduce. With -kill it crashes a worker
// midway, and what that worker held is rebuilt from lineage.
//
//	go run ./examples/sort [-kill] [-memory MiB] [-dir DIR] [-dashboard ADDR]
//
// sort.go is the algorithm. None of it deals with disks or failures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/dashboard"
	"github.com/troupe-go/troupe/examples/internal/procs"
	"github.com/troupe-go/troupe/objects"
)

const (
	mib       = 1 << 20
	maxMemory = 1024 // MiB
	victim    = "worker-2"
)

var workers = []string{"worker-1", victim, "worker-3"}

var (
	kill   = flag.Bool("kill", false, "crash a worker when half of the output is sorted")
	memory = flag.Int64("memory", 16, "each worker's object memory in `MiB`; the input is 30 times this")
	parent = flag.String("dir", "", "a `directory` with room for twice the input (default: the temporary one)")
	board  = flag.String("dashboard", "", "serve the dashboard at this `address`, such as :7480, until Ctrl-C")
)

func main() {
	procs.Main(func(ctx context.Context) error {
		if *memory < 1 || *memory > maxMemory {
			return fmt.Errorf("-memory is %d: give from 1 to %d MiB", *memory, maxMemory)
		}
		return run(ctx, *memory*mib, *parent, *board, *kill)
	})
}

func run(ctx context.Context, memory int64, dir, board string, kill bool) (err error) {
	// A killed worker cannot remove its spill files, so they all go in here.
	if dir, err = os.MkdirTemp(dir, "troupe-sort-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	var specs []procs.Worker
	for _, name := range workers {
		specs = append(specs, procs.Worker{Name: name, CPUs: 1, ObjectMemory: memory, SpillDir: dir})
	}
	// The driver is a Client: it owns the refs, but runs no task and sees no key.
	cluster, err := procs.Start(ctx, troupe.Config{Name: "driver", Client: true, SpillDir: dir}, specs...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	ctx, cancel := context.WithCancel(ctx) // so that after an error Close has no tasks to wait for
	defer cancel()
	ctx, release := objects.Scope(ctx)
	defer release()
	if board == "" {
		return sortAndReport(ctx, cluster, memory, kill)
	}

	page := dashboard.New(cluster.Node, dashboard.Options{})
	defer page.Close()
	url, err := page.Listen(board)
	if err != nil {
		return err
	}
	fmt.Println("dashboard:", url)
	if err := sortAndReport(ctx, cluster, memory, kill); err != nil {
		return err
	}
	fmt.Println("the dashboard stays up until Ctrl-C")
	<-ctx.Done()
	return nil
}

func sortAndReport(ctx context.Context, cluster *procs.Cluster, memory int64, kill bool) error {
	node, start := cluster.Node, time.Now()
	size := 10 * memory * int64(len(workers))
	input := divide(size)
	fmt.Printf("sorting %d MiB on %d workers with %d MiB of object memory each: %d maps, %[4]d reduces\n",
		size/mib, len(workers), memory/mib, len(input))

	output := submit(ctx, node, input)

	if _, _, err := objects.Wait(ctx, output, len(output)/2); err != nil {
		return err
	}
	fmt.Printf("half sorted after %.1f s\n", time.Since(start).Seconds())
	if err := reportSpills(ctx, node); err != nil {
		return err
	}
	if kill {
		cluster.Process(victim).Kill()
		fmt.Println("killed", victim)
	}
	if _, _, err := objects.Wait(ctx, output, len(output)); err != nil {
		return err
	}

	total, err := verify(ctx, node, input, output)
	if err != nil {
		return err
	}
	reportRebuilds(node)
	fmt.Printf("verified in %.1f s: %d keys in order, checksum %016x\n", time.Since(start).Seconds(), total.Keys, total.Sum)
	return nil
}
