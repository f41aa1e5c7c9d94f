//go:build unix

package durabletest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

var lastGate atomic.Int64

func newGate() (g gate, amount int) {
	g, amount = gate{make(chan struct{}), make(chan struct{})}, 1000+int(lastGate.Add(1))
	gates.Store(amount, g)
	return g, amount
}

// hold starts a call and returns, with its amount, once it is in its turn.
// release lets it go on.
func (w *world) hold(m methods, h handle) (amount int, release func(), result func() int) {
	g, amount := newGate()
	ref := m.AddAndWait.Go(w.ctx, h, amount)
	<-g.entered
	return amount, func() { close(g.open) }, func() int {
		defer ref.Release()
		total, err := ref.Get(w.ctx)
		assert.OK(w.t, err)
		return total
	}
}

func TestCallWhoseReplyWasLostCountsOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ crash, beside bool }{
		"same host": {}, "another host": {crash: true}, "the caller's own node": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, troupetest.Durable())
			if c.beside {
				assert.OK(t, w.Node(2).Close())
			}
			caller := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = steady, !c.beside })
			witness, h := w.spawn("n1"), assert.Must(Account.Lookup(w.ctx, caller, "x"))
			assert.OK(t, named.Write.Call(w.ctx, witness, books{Ref: assert.Must(objects.Put(w.ctx, w.here, []byte("kept"), objects.Durable()))}))
			amount, release, result := w.hold(named, h)
			// These queue behind it, so their replies are lost too.
			read, declined := named.Read.Go(w.ctx, h), AddAndFail.Go(w.ctx, h, 10)
			w.Await(w.Node(1), "they are queued", func(s troupe.Stats) bool { return s.Actors.Queued == 2 })
			w.Cut(caller)
			w.Disconnect(caller)
			release()
			if w.total(witness, 1, amount+11); c.crash {
				w.Kill(w.Node(1))
			}
			w.Heal(caller)
			assert.Equal(t, "the first run's result", result(), amount)
			b := assert.Must(read.Get(w.ctx))
			assert.Equal(t, "what the read saw", b.Total, amount)
			assert.Equal(t, "the ref in its reply", string(assert.Must(b.Ref.Get(w.ctx))), "kept")
			refused(t, assert.ErrOf(declined.Get(w.ctx)), nil, "declined")
			w.total(h, 0, amount+11)
			assert.Equal(t, "it is beside its caller", assert.Must(named.Where.Call(w.ctx, h)).Node == caller.Name(), c.beside)
			assert.OK(t, h.Stop(w.ctx))
		})
	}
}

func TestRepeatFromANodeThatHasSinceDiedCountsOnce(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	caller := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = brief, true })
	witness, host := w.spawn("n1"), w.Node(1)
	repeated, release, _ := w.hold(named, assert.Must(Account.Lookup(w.ctx, caller, "x")))
	first, amount1 := newGate()
	second, amount2 := newGate()
	committed := named.AddAndWait.Go(w.ctx, witness, amount1)
	assert.OK(t, named.AddAndWait.Tell(w.ctx, witness, amount2))
	w.Await(host, "two wait ahead of the repeat", func(s troupe.Stats) bool { return s.Actors.Queued == 2 })
	caller.StateService().Endpoint.Drop(witness.ID().Node, errors.New("broken by the test"))
	w.Await(host, "the repeat is queued", func(s troupe.Stats) bool { return s.Actors.Queued == 3 })
	release()
	w.Kill(caller)
	troupetest.Eventually(t, "the caller is dead", func() bool { return !slices.Contains(host.Members(), caller.Name()) })
	close(first.open)
	assert.Must(committed.Get(w.ctx)) // that commit dropped the caller's session
	close(second.open)
	w.total(witness, 0, repeated+amount1+amount2)
}

// A crash may follow any commit, so each must name just the messages that made its state.
func TestEveryCommitHasItsSession(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h, s := w.spawn("n1"), w.store()
	w.total(h, 1, 1)
	key := assert.Must(s.Keys(w.ctx, "state"))[0]
	for range 30 {
		for range 2000 {
			assert.OK(t, named.Add.Tell(w.ctx, h, 1))
		}
		var head struct{ Body []byte }
		var record struct {
			State    []byte
			Sessions []struct{ Committed int }
		}
		var state struct{ Total int }
		assert.OK(t, msgpack.Unmarshal(assert.Must(s.Item(w.ctx, key)).Value, &head))
		assert.OK(t, msgpack.Unmarshal(head.Body, &record))
		assert.OK(t, msgpack.Unmarshal(record.State[1:], &state))
		assert.Equal(t, "the last message committed", record.Sessions[0].Committed, state.Total)
	}
}

func TestDeletedStateStillRecognisesARepeat(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	caller := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = steady, true })
	h := actors.Keyed(Keyed, w.here, "k")
	amount, release, result := w.hold(keyed, actors.Keyed(Keyed, caller, "k"))
	w.Cut(caller)
	w.Disconnect(caller)
	release()
	assert.OK(t, keyed.Delete.Call(w.ctx, h))
	assert.OK(t, h.Stop(w.ctx))
	w.Heal(caller)
	assert.Equal(t, "the first run's result", result(), amount)
	assert.Equal(t, "the total", assert.Must(keyed.Add.Call(w.ctx, h, 0)), 0)
}

func TestCallThatMayHaveRunIsNeverCalledUndelivered(t *testing.T) {
	ctx := begin(t)
	c := troupetest.Start(t, 1, troupetest.Durable())
	caller := c.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = brief, true })
	g, amount := newGate()
	result := make(chan error)
	go func() { result <- assert.ErrOf(keyed.AddAndWait.Call(ctx, actors.Keyed(Keyed, caller, "k"), amount)) }()
	select {
	case <-g.entered:
	case err := <-result:
		t.Fatalf("the call ended before its turn: %v", err)
	}
	c.Cut(c.Node(0))
	c.Disconnect(c.Node(0))
	close(g.open)
	err := <-result
	refused(t, err, actors.ErrOutcomeUnknown)
	assert.Equal(t, "it says that it was not delivered", errors.Is(err, actors.ErrNotDelivered), false)
}

func TestTellsCountOnceThroughACrash(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h := w.spawn("n1")
	for i := range 3000 {
		if assert.OK(t, named.Add.Tell(w.ctx, h, 1)); i == 1500 {
			troupetest.Eventually(t, "some are committed", func() bool { return w.here.Stats().Actors.Outstanding <= i })
			w.Kill(w.Node(1))
		}
	}
	w.total(h, 0, 3000)
	assert.Equal(t, "dead letters", w.here.Stats().Actors.DeadLetters, 0)
}

// The calls wait for a store that is out of reach when their node closes with no time to spare.
func TestCallsOfANodeThatEndsSayThatAndOneFate(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	caller := w.Add(func(cfg *troupe.Config) { cfg.Lease = steady })
	w.Cut(w.Node(0))
	const calls = 32 // so that some start here, and some on other nodes
	failures := make(chan error)
	for i := range calls {
		go func() { failures <- assert.ErrOf(keyed.Add.Call(w.ctx, actors.Keyed(Keyed, caller, fmt.Sprint(i)), 1)) }()
	}
	w.Await(caller, "the calls wait", func(s troupe.Stats) bool { return s.Actors.Outstanding == calls && s.Actors.Actors > 0 })
	late, cancel := context.WithCancel(w.ctx)
	cancel()
	refused(t, caller.Shutdown(late), context.Canceled)
	for range calls {
		err := <-failures
		if !errors.Is(err, troupe.ErrClosed) || !errors.Is(err, actors.ErrNotDelivered) || errors.Is(err, actors.ErrOutcomeUnknown) || errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

// outages counts the starts of a fickle account that are still to fail.
var outages atomic.Int64

var (
	Fickle = actors.Define("fickle", func(ctx context.Context, opening int) (*account, error) {
		if outages.Add(-1) >= 0 {
			return nil, troupe.ErrStoreUnavailable
		}
		return newAccount(ctx, opening)
	})
	fickle = define(Fickle)
	Crash  = actors.Signal(Fickle, "crash", func(*account, context.Context) error { panic("asked to") })
)

func TestCallWhoseFailureWasLostIsNotSaidToHaveRun(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	caller := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = steady, true })
	witness := assert.Must(Fickle.Spawn(w.ctx, w.here, 0, actors.Named("x"), actors.On("n1")))
	h := assert.Must(Fickle.Lookup(w.ctx, caller, "x"))
	amount, release, result := w.hold(fickle, h)
	assert.OK(t, Crash.Tell(w.ctx, h))
	failed, later := fickle.Add.Go(w.ctx, h, 10), fickle.Add.Go(w.ctx, h, 1)
	w.Await(w.Node(1), "they are queued", func(s troupe.Stats) bool { return s.Actors.Queued == 3 })
	w.Cut(caller)
	w.Disconnect(caller)
	outages.Store(1)
	release()
	assert.Equal(t, "the total", assert.Must(fickle.Add.Call(w.ctx, witness, 0)), amount+1)
	caller.StateService().Endpoint.Drop(witness.ID().Node, errors.New("broken by the test"))
	w.Heal(caller)
	assert.Equal(t, "the call before it", result(), amount)
	assert.Equal(t, "the call after it", assert.Must(later.Get(w.ctx)), amount+1)
	err := assert.ErrOf(failed.Get(w.ctx))
	refused(t, err, troupe.ErrStoreUnavailable, "did not change the state")
	refused(t, err, actors.ErrOutcomeUnknown)
}
