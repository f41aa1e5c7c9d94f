package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

var seeds = flag.Int("seeds", 200, "how many fault schedules to simulate")

// noise is what the bodies of records are cut from.
var noise = assert.Noise(1 << 18)

type record struct {
	kind       byte
	head, body []byte
	end        uint64
	released   int
}

// end is one Machine, with the history that the checks need.
type end struct {
	*Machine
	splitter Splitter
	written  []*record
	arrived  int // how many of written the peer has delivered
	failed   error
}

// sim is two nodes and the network between them. Side 0 dials.
type sim struct {
	t      *testing.T
	rng    *rand.Rand
	limit  int
	live   [2]*end
	flight [2][][]byte // to each side
	ends   [2]map[uint64]*end
	serial uint64
}

func (s *sim) write(side int) {
	if side == 0 && s.live[0] == nil {
		s.serial++
		s.live[0] = &end{Machine: Dial(1, 2, s.serial, 7)}
		s.ends[0][s.serial] = s.live[0]
	}
	e := s.live[side]
	if e == nil {
		return
	}
	r := &record{kind: byte(s.rng.Uint32())}
	if size := []int{0, 0, 20, 20, 300, 3 * s.limit, 2 * CopyBelow}[s.rng.IntN(7)]; size > 0 {
		r.head = binary.AppendUvarint(nil, s.rng.Uint64())
		r.body = noise[s.rng.IntN(1000):][:s.rng.IntN(size)]
	}
	r.end = e.Write(r.kind, r.head, r.body, func() { r.released++ })
	e.written = append(e.written, r)
}

func (s *sim) send(side, frames int) {
	for e := s.live[side]; e != nil && e.Ready() && frames > 0; frames-- {
		frame := Seal(e.Next(nil, s.limit))
		if len(frame) > s.limit {
			s.t.Fatalf("a frame of %d bytes is over the limit of %d", len(frame), s.limit)
		}
		s.flight[1-side] = append(s.flight[1-side], frame)
	}
}

func (s *sim) fail(side int, why error) {
	e := s.live[side]
	if e == nil {
		return
	}
	e.failed, s.live[side] = why, nil
	var lost []byte
	s.flight[1-side] = append(s.flight[1-side], e.Abandon("over", func(kind byte, _ []byte) { lost = append(lost, kind) }))
	if len(lost) < len(e.written)-e.arrived || len(lost) > len(e.written) {
		s.t.Fatalf("%d records are reported lost, but %d of %d arrived", len(lost), e.arrived, len(e.written))
	}
	for i, r := range e.written[len(e.written)-len(lost):] {
		if r.kind != lost[i] {
			s.t.Fatal("the records reported lost are not the last ones written")
		}
	}
	for _, release := range e.Freed() {
		release()
	}
	if slices.ContainsFunc(e.written, func(r *record) bool { return r.released != 1 }) {
		s.t.Fatal("a body was not released exactly once")
	}
}

// arrive does with a frame what the transport's shell does.
func (s *sim) arrive(side int, frame []byte) {
	h, payload, err := Parse(frame)
	if err != nil {
		s.t.Fatal(err)
	}
	if side == 1 && h.Type == Hello {
		var current *Machine
		if s.live[1] != nil {
			current = s.live[1].Machine
		}
		s.serial++
		if m := Accept(h, current, s.serial); m != nil {
			if current != nil && h.Epoch <= current.self.Epoch {
				s.t.Fatal("an old epoch displaced a newer one")
			}
			s.fail(1, errors.New("replaced"))
			s.live[1] = &end{Machine: m}
			s.ends[1][s.serial] = s.live[1]
		}
	}
	e := s.live[side]
	if e == nil || !e.Owns(h) {
		if side == 1 && h.Type != Reset {
			s.flight[0] = append(s.flight[0], Refuse(h, "no such session"))
		}
		return
	}
	data, err := e.Receive(h, payload)
	if errors.Is(err, ErrDamaged) {
		s.t.Fatalf("an honest frame was refused: %v", err)
	} else if err != nil {
		s.fail(side, err)
		return
	}
	for _, release := range e.Freed() {
		release()
	}
	// Records are checked against the peer that e shook hands with, so one from
	// another epoch or session does not match.
	from := s.ends[1-side][[]uint64{e.self.Session, e.self.Epoch}[side]]
	if err := e.splitter.Split(data, func(kind byte, payload []byte) { s.deliver(from, kind, payload) }); err != nil {
		s.t.Fatal(err)
	}
}

func (s *sim) deliver(from *end, kind byte, payload []byte) {
	if from.arrived == len(from.written) {
		s.t.Fatal("more records arrived than were written")
	}
	switch r := from.written[from.arrived]; {
	case kind != r.kind || !bytes.HasPrefix(payload, r.head) || !bytes.Equal(payload[len(r.head):], r.body):
		s.t.Fatalf("record %d is repeated, out of order or changed", from.arrived)
	case r.end > from.Sent():
		s.t.Fatalf("record %d arrived, yet it is past Sent", from.arrived)
	case r.released > 0 && from.failed == nil && len(r.body) >= CopyBelow:
		s.t.Fatalf("record %d was released before it arrived", from.arrived)
	}
	from.arrived++
}

func (s *sim) tick(side int, awaited bool) {
	if e := s.live[side]; e != nil {
		if err := e.Tick(awaited); err != nil {
			s.fail(side, err)
		}
	}
}

// carry moves one frame, which meets a fault with the given probability.
func (s *sim) carry(side int, faults float64) {
	queue := s.flight[side]
	if len(queue) == 0 {
		return
	}
	frame := queue[0]
	s.flight[side] = queue[1:]
	if s.rng.Float64() >= faults {
		s.arrive(side, frame)
		return
	}
	switch s.rng.IntN(4) {
	case 0: // dropped
	case 1: // repeated
		s.arrive(side, frame)
		fallthrough
	case 2: // reordered
		s.flight[side] = slices.Insert(s.flight[side], s.rng.IntN(len(s.flight[side])+1), frame)
	case 3: // damaged
		frame = bytes.Clone(frame)
		frame[s.rng.IntN(len(frame))] ^= 1 << s.rng.IntN(8)
		if _, _, err := Parse(frame); !errors.Is(err, ErrDamaged) {
			s.t.Fatalf("a damaged frame gave %v", err)
		}
	}
}

// storm takes random steps. With fatal, they include those that end a link.
func (s *sim) storm(steps int, faults float64, fatal bool) {
	for range steps {
		switch side, n := s.rng.IntN(2), s.rng.IntN(200); {
		case n < 25:
			s.write(side)
		case n < 80:
			s.send(side, 1+s.rng.IntN(8))
		case n < 185:
			for range 1 + s.rng.IntN(8) {
				s.carry(side, faults)
			}
		case n < 196:
			if e := s.live[side]; e != nil && (fatal || e.silent < DeadlineTicks/2) {
				s.tick(side, n%2 == 0)
			}
		case n < 198:
			if s.flight = [2][][]byte{}; s.live[side] != nil {
				s.live[side].Reconnected()
			}
		case fatal && n == 198:
			s.fail(side, errors.New("abandoned"))
		case fatal && s.live[side] != nil:
			for range DeadlineTicks + 1 {
				s.tick(side, true)
			}
			if s.live[side] != nil {
				s.t.Fatal("a link outlived its deadline in silence")
			}
		}
	}
}

// calm runs a network with no faults for a few ticks.
func (s *sim) calm() {
	for range 4 {
		for busy := true; busy; {
			s.send(0, 1<<20)
			s.send(1, 1<<20)
			busy = len(s.flight[0])+len(s.flight[1]) > 0
			for side := range 2 {
				for len(s.flight[side]) > 0 {
					s.carry(side, 0)
				}
			}
		}
		s.tick(0, true)
		s.tick(1, true)
	}
}

func simulate(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	s := &sim{t: t, rng: rng, limit: HeaderSize + []int{701, 4096, 40000}[rng.IntN(3)], ends: [2]map[uint64]*end{{}, {}}}
	fatal := seed%2 == 1
	s.storm(1000, rng.Float64()/2, fatal)
	s.calm()
	s.write(0)
	s.calm()
	s.write(1)
	s.calm()
	for side, e := range s.live {
		if e == nil || e.arrived != len(e.written) || e.Unacked() != 0 {
			t.Fatalf("side %d is stuck on a healthy network", side)
		}
		if !fatal && len(s.ends[side]) != 1 {
			t.Fatal("the link did not last through lost frames and connections")
		}
		s.fail(side, errors.New("finished"))
	}
}

// Replay one schedule with -run 'TestSimulation/^17$', or try more with -seeds.
func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { simulate(t, uint64(seed)) })
	}
}
