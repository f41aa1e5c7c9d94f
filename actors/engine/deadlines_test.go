package engine

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
)

func TestDeadlinesArriveAsTheyWereSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sender, receiver deadlines
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 10_000 {
			want := time.Now().Add(time.Duration(random.Int64N(1<<random.IntN(63)) - int64(time.Millisecond)))
			in := wire.NewReader(sender.append(nil, want, random.IntN(100) > 0))
			got := receiver.read(&in)
			over, far := !want.After(time.Now()) && !got.After(time.Now()), time.Until(want) > longestStep && time.Until(got) == longestStep
			if !got.Equal(want) && !over && !far {
				t.Fatalf("deadline %d, %v from now, arrived as %v", i, time.Until(want), time.Until(got))
			}
		}
	})
}
