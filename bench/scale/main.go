// Command scale starts a cluster of node processes on loopback, and prints what
// each costs while idle and what changes cost the store. It needs Linux.
//
//	go run ./bench/scale [-nodes N] [-external]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"
)

type options struct {
	nodes          int
	external       bool
	lease          time.Duration
	settle, window time.Duration
}

func main() {
	workers.ServeChild()
	var o options
	flag.IntVar(&o.nodes, "nodes", 50, "how many node processes to start")
	flag.BoolVar(&o.external, "external", false, "make them clients of one NATS server, in a process of its own")
	flag.DurationVar(&o.lease, "lease", 0, "the nodes' lease, if not the default")
	flag.DurationVar(&o.settle, "settle", 15*time.Second, "how long to wait between the last join and the idle window")
	flag.DurationVar(&o.window, "idle", 10*time.Second, "the idle window")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	r, err := run(ctx, o)
	if stop(); err == nil {
		err = r.print(os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func (o options) check() error {
	switch {
	case o.nodes < 3:
		return fmt.Errorf("-nodes is %d: use at least 3", o.nodes)
	case o.window <= 0 || o.settle < 0:
		return errors.New("-idle must be positive, and -settle not negative")
	}
	return nil
}

func (r *report) print(to io.Writer) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	fmt.Fprintf(w, "%d nodes joined in a median of %.1f ms, and the last in %.1f ms\n\n", r.size, ms(r.joinMedian), ms(r.joinLast))
	fmt.Fprintln(w, "Idle\tCPU, % of a core\tResident MiB\tOf that, private\tConnections\tDials/s")
	for _, row := range []struct {
		name string
		load
	}{{"A node, on average", r.node}, {"The store's process", r.store}} {
		fmt.Fprintf(w, "%s\t%.2f\t%.1f\t%.1f\t%.1f\t%.2f\n", row.name, 100*row.cores, row.resident/(1<<20), row.private/(1<<20), row.sockets, row.dials)
	}
	fmt.Fprintln(w, "\nThe store's server\tMessages in\tMessages out\tBytes in\tBytes out\tEveryone knew after")
	line := func(name string, t traffic, end string) {
		fmt.Fprintf(w, "%s\t%.1f\t%.1f\t%.0f\t%.0f\t%s\n", name, t.MsgsIn, t.MsgsOut, t.BytesIn, t.BytesOut, end)
	}
	line("An idle node, each second", r.idle, "")
	line("A name claimed and freed", r.name, "")
	for _, c := range []struct {
		name string
		change
	}{{"A join", r.join}, {"A clean leave", r.leave}, {"A crash", r.crash}} {
		line(c.name, c.cost, fmt.Sprintf("%.1f ms", ms(c.known)))
	}
	fmt.Fprintln(w, "\nChanges are net of idle traffic. A crash takes a lease, in which that varies by as much as the crash costs.")
	return w.Flush()
}
