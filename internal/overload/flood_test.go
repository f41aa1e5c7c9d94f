//go:build linux

package overload_test

import (
	"fmt"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

// The bounds that the floods meet.
const mailbox, mailboxBytes, window, windowBytes = 16384, 32 * mib, 1024, 64 * mib

// The short form lowers two limits, which it could not otherwise reach in its time.
var lowLimits = []string{"TROUPE_MAX_PENDING=4096", "TROUPE_OBJECT_MEMORY=32MiB"}

// pace is a flood's count and rate.
type pace struct{ count, rate int }

// scenario is a flood, and what must hold it back.
type scenario struct {
	way         string
	size        int
	short, long pace
	backlog     int // 0 if the program itself sets no bound
	perItem     int // bytes that the program keeps for each item, in a ref or a goroutine
}

func (s scenario) run(t *testing.T, w *world) {
	p := pick(s.short, s.long)
	f := flood{s.way, p.count, s.size, p.rate}
	assert.Must(0, Prepare.Call(w.ctx, w.producer, f))
	assert.Must(0, Prepare.Call(w.ctx, w.consumer, f))
	out, err := Flood.Call(w.ctx, w.producer, f)
	if w.expectNoDeath(t); err != nil {
		t.Fatal(err)
	}
	here, there := assert.Must(Progress.Call(w.ctx, w.producer, true)), assert.Must(Progress.Call(w.ctx, w.consumer, true))
	t.Logf("%+v, and peaks of %d and %d MiB by the end", out, here.Peak, there.Peak)
	if s.way == "local-tell" {
		there = here
	}
	if there.Taken != f.Count {
		t.Errorf("%d of %d items were taken", there.Taken, f.Count)
	}
	// The margin is for items that are being taken.
	if s.backlog > 0 && out.Backlog > s.backlog+s.backlog/8+8 {
		t.Errorf("the producer was %d items ahead, want about %d at most", out.Backlog, s.backlog)
	}
	kept := s.perItem * f.Count / mib
	for _, peaks := range [][4]int{out.Producer, out.Consumer} {
		if *long && peaks[3] > peaks[1]+peaks[1]/4+32+kept/2 {
			t.Errorf("memory did not level off: %v MiB", peaks)
		}
		if !*long && !nodetest.Race() && peaks[3] > 320+kept {
			t.Errorf("memory reached %d MiB", peaks[3])
		}
	}
}

func scenarios() []scenario {
	pendingBytes := pick(64*mib, 1024*mib)
	return []scenario{
		{"tell", 8, pace{24e3, 2e5}, pace{2e6, 1e5}, mailbox, 0},
		{"tell", mib, pace{48, 400}, pace{1200, 60}, mailboxBytes / mib, 0},
		{"local-tell", 8, pace{24e3, 2e5}, pace{4e6, 2e5}, mailbox, 0},
		{"call", 8, pace{2e3, 2e4}, pace{1e5, 1e3}, 0, 16 * kib},
		{"go", 8, pace{8e3, 1e5}, pace{4e5, 2e4}, pick(4096, mailbox), 1500},
		{"go-dropped", 64 * kib, pace{720, 5e3}, pace{2e4, 1e3}, mailboxBytes / (64 * kib), 0},
		{"then", 8, pace{6e3, 1e5}, pace{2e5, 1e4}, pick(4096, 2*mailbox), 0},
		{"durable-tell", 8, pace{24e3, 2e5}, pace{4e5, 2e4}, mailbox, 0},
		{"durable-call", 8, pace{1e3, 2e4}, pace{4e4, 1e3}, 0, 16 * kib},
		{"task", 8, pace{8e3, 1e5}, pace{3e6, 3e4}, pick(4096, 1<<21), 1500},
		{"task-dropped", 8, pace{8e3, 1e5}, pace{14e6, 4e4}, pick(4096, 1<<21), 0},
		{"task-dropped", 30 * kib, pace{2800, 5e3}, pace{2e5, 2500}, pendingBytes / (30 * kib), 0},
		{"task", 256 * kib, pace{400, 300}, pace{16e3, 250}, pendingBytes / (256 * kib), 0},
		{"task-stream", 8, pace{4e3, 1e5}, pace{1e6, 5e4}, window, 0},
		{"task-stream", mib, pace{88, 2e3}, pace{2e3, 100}, windowBytes / mib, 0},
		{"actor-stream", 8, pace{4e3, 1e5}, pace{1e6, 5e4}, window, 0},
		{"actor-stream", 16 * kib, pace{2e3, 5e4}, pace{6e4, 3e3}, window, 0},
		{"put", 8, pace{2e4, 1e5}, pace{1e5, 5e3}, mailbox, 0},
		{"put", 4 * kib, pace{1e3, 1e4}, pace{1e5, 3e3}, mailbox, 0},
		{"put", mib, pace{48, 100}, pace{2e3, 100}, mailbox, mib},
	}
}

func TestFloodsAreHeldBackAndLoseNothing(t *testing.T) {
	arrangements(t, func(t *testing.T, arrangement troupetest.Option, external bool) {
		var w *world
		if !*long {
			w = start(t, arrangement, lowLimits...)
		}
		for _, s := range scenarios() {
			if external && s.size > kib && !*long {
				continue
			}
			t.Run(fmt.Sprint(s.way, "-", s.size), func(t *testing.T) {
				if *long {
					w = start(t, arrangement)
				}
				s.run(t, w)
			})
		}
	})
}
