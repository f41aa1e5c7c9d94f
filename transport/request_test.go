package transport

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

func TestCallsGetTheirOwnAnswers(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b := w.start(), w.start()
		var wg sync.WaitGroup
		for i := range 90 {
			pair := [][2]*node{{a, b}, {b, a}, {a, a}}[i%3]
			wg.Go(func() {
				if err := pair[0].call(t, pair[1], fmt.Sprint(i)); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		assert.OK(t, a.call(t, b, strings.Repeat("big", 1<<20)))
	})
}

func TestErrorsComeBack(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b := w.start(), w.start(func(n *node, _ *Config) {
			n.serve = func(_ context.Context, s string) (string, error) { return "", fmt.Errorf("%s: %w", s, io.EOF) }
		})
		wantError(t, a.call(t, b, "reading"), "reading: EOF", io.EOF)
		_, err := NewProcedure[int, int]("missing").Call(t.Context(), a.Endpoint, b.id, 1)
		wantError(t, err, `does not answer "missing"`)
		_, err = NewProcedure[int, int]("echo").Call(t.Context(), a.Endpoint, b.id, 1)
		wantError(t, err, "string")
	})
}

func TestEndingACallReachesItsHandler(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		steps, result := make(chan bool, 4), make(chan error, 1)
		a, b := w.start(), w.start(func(n *node, _ *Config) {
			n.serve = func(ctx context.Context, _ string) (string, error) {
				steps <- true
				<-ctx.Done()
				steps <- true
				return "", ctx.Err()
			}
		})
		interrupted := func(ctx context.Context, interrupt func()) error {
			go func() {
				_, err := echo.Call(ctx, a.Endpoint, b.id, "")
				result <- err
			}()
			assert.Receive(t, steps)
			interrupt()
			assert.Receive(t, steps)
			return assert.Receive(t, result)
		}
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, interrupted(ctx, cancel), "", context.Canceled, ErrOutcomeUnknown)
		_, err := echo.Call(ctx, a.Endpoint, b.id, "")
		wantError(t, err, "", context.Canceled, ErrNotDelivered)
		wantError(t, interrupted(t.Context(), func() { a.Close(ErrClosed, true) }), "", ErrClosed, ErrOutcomeUnknown)
		wantError(t, a.call(t, b, ""), "", ErrClosed, ErrNotDelivered)
	})
}

func TestCallOrHandsOnOnlyALateResult(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		started, proceed, late := make(chan bool), make(chan bool), make(chan string, 4)
		a, b := w.start(), w.start(func(n *node, _ *Config) {
			n.serve = func(_ context.Context, s string) (string, error) {
				if s != "prompt" {
					started <- true
					<-proceed
				}
				if s == "failing" {
					return "", io.EOF
				}
				return s, nil
			}
		})
		call := func(ctx context.Context, s string) (string, error) {
			return echo.CallOr(ctx, a.Endpoint, b.id, s, func(s string) { late <- s })
		}
		if got, err := call(t.Context(), "prompt"); got != "prompt" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		for _, s := range []string{"failing", "slow"} {
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-started; cancel() }()
			_, err := call(ctx, s)
			wantError(t, err, "", context.Canceled, ErrOutcomeUnknown)
			proceed <- true
		}
		if got := assert.Receive(t, late); got != "slow" || len(late) > 0 {
			t.Errorf("late was given %q, and %d more", got, len(late))
		}
	})
}
