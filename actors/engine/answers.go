package engine

// What a route does, under its lock, with the news from its actor's host.

import (
	"errors"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/transport"
)

func (r *route) attach(out *outlet, limit credit.Limit) {
	r.outlet, r.limit, r.binding = out, limit, false
	r.window.Release(limit, 0, 0)
	r.pump(false)
}

// started takes the news that every message through seq has had its turn begin.
func (r *route) started(seq uint64) {
	for ; r.first <= seq && r.first < r.unsent; r.first++ {
		if m := r.log.At(0); m.method != nil {
			m.handle.bind(r.outlet.who)
			if m.arrived(); m.call == nil {
				r.forget(m)
			} else {
				if r.running == nil {
					r.running = map[uint64]pending{}
				}
				r.running[r.first] = *m
			}
		}
		r.log.Drop()
	}
}

func (r *route) answered(seq uint64, v run.Value, err error) {
	r.started(seq - 1)
	if seq == r.first && seq < r.unsent {
		if m := r.log.At(0); m.method != nil {
			m.handle.bind(r.outlet.who)
			r.replied(m, v, err)
			r.trim()
			return
		}
	} else if m, ok := r.running[seq]; ok {
		delete(r.running, seq)
		r.replied(&m, v, err)
		return
	}
	r.engine.cfg.Objects.Drop(v)
}

func (r *route) replied(m *pending, v run.Value, err error) {
	if m.resent && errors.Is(err, transport.ErrNotDelivered) {
		err = outcomeUnknown(err) // an earlier host may have run it
	}
	m.arrived()
	r.settle(m, v, err)
	r.outcomes[len(r.outcomes)-1].replied = true
}

// closed takes the news that the actor has died. What its mailbox had taken
// shares its fate; what came later may be for the name's next holder.
func (r *route) closed(started, queued uint64, cause, closeErr error) {
	if errors.Is(cause, errMoved) {
		if r.movable.Store(true); r.outlet.durable {
			r.markResent(func(seq uint64, _ *pending) bool { return seq <= started })
		} else {
			r.started(started)
		}
		r.abandonRunning(cause)
		r.unbind()
		return
	}
	if !r.key.keyed {
		r.engine.bury(r.outlet.who.Actor, cause)
	}
	r.started(started)
	r.abandonRunning(cause)
	for seq := r.first; seq < r.unsent; seq++ {
		switch m := r.at(seq); {
		case m.method == nil:
		case m.method.ends() && (seq <= queued || m.method == killMethod):
			m.handle.bind(r.outlet.who)
			r.settle(m, run.Value{}, closeErr)
		case seq <= queued || m.resent:
			m.handle.bind(r.outlet.who)
			r.refuse(m, cause)
		}
	}
	r.unbind()
}

// broken takes the news that the link has failed. What never left is tried
// again, and so is everything for a durable actor, which recognises repeats.
func (r *route) broken(why error) {
	r.abandonRunning(why)
	r.markResent(func(_ uint64, m *pending) bool { return r.outlet.owner.link.Left(m.ticket) })
	for seq := r.first; seq < r.unsent && !r.outlet.durable; seq++ {
		if m := r.at(seq); m.resent && !m.method.ends() {
			r.settle(m, run.Value{}, outcomeUnknown(why))
		}
	}
	r.unbind()
}

// markResent notes which of the messages that were handed over may have run.
func (r *route) markResent(mayHaveRun func(uint64, *pending) bool) {
	for seq := r.first; seq < r.unsent; seq++ {
		if m := r.at(seq); m.method != nil && mayHaveRun(seq, m) {
			m.resent = true
			r.resending.Store(true)
		}
	}
}

func (r *route) abandonRunning(why error) {
	for _, m := range r.running {
		r.settle(&m, run.Value{}, outcomeUnknown(why))
	}
	r.running = nil
}

// detach takes the news that the resident has died.
func (r *route) detach(a *actor) {
	r.mu.Lock()
	defer r.unlock()
	if r.resident != nil && r.resident.actor == a {
		r.unbind()
	}
}

func (r *route) unbind() {
	r.direct.Store(nil)
	for seq := r.first; seq < r.unsent; seq++ {
		r.at(seq).loan = nil // the link may have yet to send it
	}
	r.outlet, r.resident, r.unsent = nil, nil, r.first
	r.pump(false)
	r.retireIfEmpty()
}
