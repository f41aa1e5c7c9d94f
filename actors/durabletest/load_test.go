//go:build unix

package durabletest

// Each caller of a load is a goroutine. The test's goroutine causes the faults.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

const (
	accounts = 3 // the first is named, and the others keyed
	callers  = 12
	burst    = 600
	unknown  = -1 // the result of a call that failed and may have run
)

// counter is what one account must look like. Adding 0 reads it.
var counter = porcupine.NondeterministicModel{
	Init: func() []any { return []any{0} },
	Step: func(state, amount, result any) []any {
		switch sum := state.(int) + amount.(int); result {
		case unknown:
			return []any{state, sum}
		case sum:
			return []any{sum}
		}
		return nil
	},
}

// load calls accounts and records the history: at a stroll, and flat out when a
// fault strikes, so that calls are caught at every step.
type load struct {
	t     *testing.T
	ctx   context.Context
	began time.Time
	rush  atomic.Int64 // calls that need not wait
	done  [callers]atomic.Int64
	stop  func() // the present callers

	mu       sync.Mutex
	history  [accounts][]porcupine.Operation
	failures []error
}

// startLoad spawns the named account on a node, and calls all of them through client.
func startLoad(t *testing.T, ctx context.Context, client *troupe.Node, on string) *load {
	t.Helper()
	assert.OK(t, assert.ErrOf(Account.Spawn(ctx, client, 0, actors.Named("x"), actors.On(on))))
	l := &load{t: t, ctx: ctx, began: time.Now()}
	l.run(client)
	return l
}

// run has the callers take turns among the clients.
func (l *load) run(clients ...*troupe.Node) {
	l.t.Helper()
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	l.stop = sync.OnceFunc(func() {
		close(stopped)
		wg.Wait()
	})
	for i := range callers {
		client, account := clients[i/accounts%len(clients)], i%accounts
		m, h := keyed, actors.Keyed(Keyed, client, fmt.Sprint(account))
		if account == 0 {
			var err error
			m = named
			h, err = Account.Lookup(l.ctx, client, "x")
			assert.OK(l.t, err)
		}
		wg.Go(func() {
			for random := rand.New(rand.NewPCG(1, uint64(i))); l.call(i, m, h, random.IntN(4)); {
				pause := 100 * time.Millisecond
				if l.rush.Add(-1) >= 0 {
					pause = 0
				}
				select {
				case <-stopped:
					l.call(i, m, h, 0) // so that the history shows what became of the last change
					return
				case <-time.After(pause):
				}
			}
		})
	}
	l.progress(1)
}

func (l *load) call(caller int, m methods, h handle, amount int) bool {
	op := porcupine.Operation{ClientId: caller, Input: amount, Call: int64(time.Since(l.began))}
	total, err := m.Add.Call(l.ctx, h, amount)
	op.Output, op.Return = total, int64(time.Since(l.began))
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		op.Output, op.Return = unknown, math.MaxInt64
		l.failures = append(l.failures, err)
		if errors.Is(err, actors.ErrNotDelivered) == errors.Is(err, actors.ErrOutcomeUnknown) {
			l.t.Errorf("a failure must have exactly one fate: %v", err)
		}
	}
	if !errors.Is(err, actors.ErrNotDelivered) && (err == nil || amount != 0) {
		l.history[caller%accounts] = append(l.history[caller%accounts], op)
	}
	l.done[caller].Add(1)
	return err == nil
}

func (l *load) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.failures...)
}

// progress waits until every caller has had n more answers.
func (l *load) progress(n int64) {
	l.t.Helper()
	var goals [callers]int64
	for i := range goals {
		goals[i] = l.done[i].Load() + n
	}
	for i, poll := 0, time.Tick(2*time.Millisecond); i < callers; {
		if assert.OK(l.t, l.failure()); l.done[i].Load() >= goals[i] {
			i++
		} else {
			<-poll
		}
	}
}

// strike causes a fault in the middle of a burst.
func (l *load) strike(fault func()) {
	l.t.Helper()
	l.rush.Store(burst)
	l.progress(3)
	fault()
}

// through is strike, and then waits until the calls go on.
func (l *load) through(fault func()) {
	l.t.Helper()
	l.strike(fault)
	l.progress(3)
}

// verify checks that no call failed, and that the histories are linearizable.
func (l *load) verify() {
	l.t.Helper()
	l.stop()
	assert.OK(l.t, l.failure())
	for i, history := range l.history {
		assert.Equal(l.t, fmt.Sprint("the history of account ", i), porcupine.CheckOperationsTimeout(counter.ToModel(), history, time.Minute), porcupine.Ok)
	}
}

func rounds() int {
	if *long {
		return 3
	}
	return 1
}

func TestModelRejectsLostAndRepeatedCalls(t *testing.T) {
	for last, want := range map[int]bool{2: false, 3: true, 5: false} {
		history := []porcupine.Operation{
			{Input: 2, Output: 2, Call: 0, Return: 1}, {Input: 1, Output: 3, Call: 2, Return: 3}, {Input: 0, Output: last, Call: 4, Return: 5},
		}
		assert.Equal(t, fmt.Sprint("a read of ", last), porcupine.CheckOperations(counter.ToModel(), history), want)
	}
}
