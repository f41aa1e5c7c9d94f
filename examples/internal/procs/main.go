package procs

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// Main is the body of an example's main function. In a worker it serves. Otherwise
// it parses the flags and calls run, whose context ends at Ctrl-C, and exits with
// its error if it has one.
func Main(run func(context.Context) error) {
	ServeIfWorker()
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q: see -help", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}
