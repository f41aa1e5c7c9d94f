// Bank is an HTTP service with one durable actor for each account. The actors
// run in three worker processes, and the service keeps answering while those are
// killed. This process holds the HTTP port and the store, in a temporary
// directory that goes when it ends.
//
//	go run ./examples/bank [-kills N]          # clients, crashes and an audit
//	go run ./examples/bank -serve [-port N]    # for curl and kill -9
//
// Read account.go first, and then transfer.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/procs"
)

const workers = 3

var errReplacing = errors.New("a dead worker could not be replaced")

var (
	justServe = flag.Bool("serve", false, "serve until Ctrl-C, instead of running the demonstration")
	port      = flag.Int("port", 0, "the HTTP port, on loopback (default any that is free)")
	kills     = flag.Int("kills", 3, "workers that the demonstration kills")
	lease     = flag.Duration("lease", 2*time.Second, "how long a silent worker keeps its accounts")
)

func main() { procs.Main(run) }

// bank is the running service. Any goroutine may use it.
type bank struct {
	url     string
	cluster *procs.Cluster
	started atomic.Int64 // workers so far
}

func run(ctx context.Context) (err error) {
	switch {
	case *kills < 0:
		return fmt.Errorf("-kills is %d: give 0 or more", *kills)
	case *lease < 500*time.Millisecond || *lease > patience/4:
		return fmt.Errorf("-lease is %v: give from 500ms to %v", *lease, patience/4)
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		return fmt.Errorf("%w: choose another -port", err)
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "bank-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// DataDir puts the store on disk, as Persist needs. A Client hosts no actors.
	b := &bank{url: "http://" + listener.Addr().String()}
	if b.cluster, err = procs.Start(ctx, troupe.Config{Name: "gateway", Client: true, DataDir: dir}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cluster.Close()) }()
	var running [workers]*procs.Process
	for i := range running {
		if running[i], err = b.addWorker(ctx); err != nil {
			return err
		}
	}

	server := &http.Server{Handler: api{b.cluster.Node}.routes(), ReadTimeout: 10 * time.Second, WriteTimeout: 2 * patience}
	go func() { _ = server.Serve(listener) }() // until Shutdown
	// Requests finish before the workers that they need are closed.
	defer func() { err = errors.Join(err, server.Shutdown(context.WithoutCancel(ctx))) }()
	if *justServe {
		return b.serve(ctx, running[:])
	}
	return b.demonstrate(ctx)
}

func (b *bank) addWorker(ctx context.Context) (*procs.Process, error) {
	name := fmt.Sprint("worker-", b.started.Add(1))
	p, err := b.cluster.Add(ctx, procs.Worker{Name: name, Lease: *lease})
	if err == nil {
		fmt.Printf("%s is process %d\n", name, p.PID())
	}
	return p, err
}

// serve replaces each worker that dies, until ctx ends.
func (b *bank) serve(ctx context.Context, running []*procs.Process) error {
	fmt.Printf(`serving on %[1]s until Ctrl-C. Amounts are in cents. Try:
  curl %[1]s/accounts/ada/deposit -d '{"amount":500}'
  curl %[1]s/accounts/ada/withdraw -d '{"amount":100}'
  curl %[1]s/transfers/rent-1 -X PUT -d '{"from":"ada","to":"bob","amount":150}'
  curl %[1]s/accounts/bob
Then kill -9 the worker that answered, and ask again.
`, b.url)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	for _, p := range running {
		wg.Go(func() {
			for err := error(nil); ctx.Err() == nil; {
				select {
				case <-ctx.Done():
				case <-p.Exited():
					if p, err = b.addWorker(ctx); err != nil {
						fail(fmt.Errorf("%w: %w", errReplacing, err))
					}
				}
			}
		})
	}
	wg.Wait()
	if err := context.Cause(ctx); errors.Is(err, errReplacing) {
		return err
	}
	return nil
}
