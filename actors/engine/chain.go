package engine

// The chain of actors that wait for a call, and the cycles in it.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/wire"
)

// hop is an actor that cannot take a message until a chain of calls returns. A
// chain is its last hop, and never changes, so a call adds to it without a copy.
type hop struct {
	outer *hop // that waits for this one
	title
	// shared says that its turn is a concurrent one, so only its host can tell
	// whether another message fits.
	shared bool
}

// chain returns the actors that are held up while code with ctx waits.
func chain(ctx context.Context) *hop {
	s, ok := ctx.Value(scopeKey{}).(scope)
	if !ok {
		return nil
	}
	a, active, callers := s.within()
	if !active {
		return nil
	}
	x := a.extra.Load()
	return &hop{callers, a.title(), x != nil && x.overlapping.Load() > 0}
}

// cycle returns ErrCycle if a message to target could only run after the chain
// that sends it has returned. slots is how many turns the message can share the
// actor with, itself included.
func cycle(callers *hop, target ids.ID, slots int) error {
	if path := loop(callers, target, slots); path != "" {
		return notDelivered(fmt.Errorf("%w: %s: use Tell for one of them, or make that actor Concurrent", ErrCycle, path))
	}
	return nil
}

// loop names the actors of such a cycle, if there is one.
func loop(callers *hop, target ids.ID, slots int) string {
	for h := callers; h != nil; h = h.outer {
		if h.id != target {
			continue
		}
		if slots--; !h.shared || slots <= 0 {
			return callers.path(h)
		}
	}
	return ""
}

// path names the chain from its first hop, and then next.
func (h *hop) path(next *hop) string {
	labels := []string{next.label()}
	for ; h != nil; h = h.outer {
		labels = append(labels, h.label())
	}
	slices.Reverse(labels)
	return strings.Join(labels, " -> ")
}

// appendChain writes the last hop first.
func appendChain(dst []byte, callers *hop) []byte {
	var n uint64
	for h := callers; h != nil; h = h.outer {
		n++
	}
	dst = wire.AppendUint(dst, n)
	for h := callers; h != nil; h = h.outer {
		dst = wire.AppendBool(wire.AppendBool(wire.AppendBytes(wire.AppendID(dst, h.id), h.name), h.unnamed), h.shared)
	}
	return dst
}

func readChain(in *wire.Reader) (callers *hop) {
	hops, last := make([]hop, in.Count(10)), &callers
	for i := range hops {
		hops[i] = hop{nil, title{in.ID(), string(in.Bytes()), in.Bool()}, in.Bool()}
		*last, last = &hops[i], &hops[i].outer
	}
	return callers
}

func parseChain(data []byte) *hop {
	in := wire.NewReader(data)
	return readChain(&in)
}
