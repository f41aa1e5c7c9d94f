package run

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// Each bell is rung at once for a while, so that it is warm, and then not at all.
func TestBellObeysItsContextWarmOrCold(t *testing.T) {
	var wg sync.WaitGroup
	for seed := range uint64(64) {
		wg.Go(func() {
			var b Bell
			b.Init()
			random := rand.New(rand.NewPCG(seed, 0))
			for range 20 {
				for range random.IntN(3 * warmAfter) {
					go b.Ring()
					if !b.Wait(t.Context()) {
						t.Error("a ring was missed")
					}
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(2*bellTick))))
				if b.Wait(ctx) {
					t.Error("it rang by itself")
				}
				cancel()
			}
			b.Ring()
			b.Await()
		})
	}
	wg.Wait()
}
