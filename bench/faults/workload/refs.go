//go:build unix

package workload

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
)

// recipe says how to make some bytes, so that any node can check them.
type recipe struct {
	Seed   uint64
	Size   int
	Layers int // of objects around them
}

func (r *round) recipe() recipe {
	sizes := [...]int{16, 16, 2 << 10, 40 << 10, 40 << 10, 300 << 10}
	return recipe{Seed: r.Uint64(), Size: sizes[r.IntN(len(sizes))], Layers: r.IntN(4)}
}

func (c recipe) bytes() []byte {
	data := make([]byte, c.Size)
	var seed [32]byte
	for i := range 8 {
		seed[i] = byte(c.Seed >> (8 * i))
	}
	_, _ = rand.NewChaCha8(seed).Read(data) // it never fails
	return data
}

// parcel has either bytes or a ref to another.
type parcel struct {
	Data  []byte
	Inner []objects.Ref[parcel]
}

// put stores the bytes in their layers, and returns the only hold on any of them.
func (c recipe) put(ctx context.Context, node *troupe.Node) (objects.Ref[parcel], error) {
	ref, err := objects.Put(ctx, node, parcel{Data: c.bytes()})
	for layer := 0; layer < c.Layers && err == nil; layer++ {
		inner := ref
		ref, err = objects.Put(ctx, node, parcel{Inner: []objects.Ref[parcel]{inner}})
		inner.Release()
	}
	return ref, err
}

// verify opens every layer.
func (c recipe) verify(ctx context.Context, ref objects.Ref[parcel]) error {
	ctx, release := objects.Scope(ctx)
	defer release()
	p, err := ref.Get(ctx)
	for err == nil && len(p.Inner) > 0 {
		p, err = p.Inner[0].Get(ctx)
	}
	if err == nil && !bytes.Equal(p.Data, c.bytes()) {
		return wrong("object %v has other bytes than were put", ref.ID())
	}
	return err
}

// shelf is an actor that keeps one ref.
type shelf struct{ ref objects.Ref[parcel] }

// Close lets go of it.
func (s *shelf) Close() error {
	s.ref.Release()
	return nil
}

type handOn struct {
	Ref objects.Ref[parcel]
	To  []actors.Handle[*shelf] // it goes through these, and the last keeps it
}

var (
	shelfType = actors.Define("shelf", func(context.Context, struct{}) (*shelf, error) { return new(shelf), nil })
	give      *actors.CommandOp[*shelf, handOn]
	inspect   = actors.Command(shelfType, "inspect", func(s *shelf, ctx context.Context, c recipe) error { return c.verify(ctx, s.ref) })
	produce   = actors.Method(shelfType, "produce", func(s *shelf, ctx context.Context, c recipe) (_ objects.Ref[parcel], err error) {
		s.ref, err = c.put(ctx, troupe.From(ctx))
		return s.ref, err
	})
)

func init() {
	give = actors.Command(shelfType, "give", func(s *shelf, ctx context.Context, h handOn) error {
		if len(h.To) == 0 {
			s.ref = h.Ref
			return nil
		}
		defer h.Ref.Release()
		defer actors.Pool(h.To...).Release()
		return give.Call(ctx, h.To[0], handOn{h.Ref, h.To[1:]})
	})
}

// passRef sends a ref of this node's through up to two nodes that drop it to one
// that keeps it, and drops its own. The keeper must be able to read it later,
// whatever has become of the others.
func passRef(r *round) error {
	c, hosts := r.recipe(), make([]string, 1+r.IntN(3))
	for i := range hosts {
		hosts[i] = r.anyNode()
	}
	r.start("%d bytes in %d layers through %v", c.Size, c.Layers, hosts)
	incarnation := r.node.ObjectEngine()
	var shelves []actors.Handle[*shelf]
	for _, host := range hosts {
		h, err := spawn(r, shelfType, host)
		if err != nil {
			return err
		}
		shelves = append(shelves, h)
	}
	ref, err := c.put(r.ctx, r.node)
	if err != nil {
		return err
	}
	err = give.Call(r.ctx, shelves[0], handOn{ref, shelves[1:]})
	if ref.Release(); err != nil {
		return err
	}
	pause(r.ctx, r.upTo(300*time.Millisecond))
	err = inspect.Call(r.ctx, shelves[len(shelves)-1], c)
	excused := r.closing.Load() || r.node.ObjectEngine() != incarnation || errors.Is(err, troupe.ErrUnreachable) || errors.Is(err, troupe.ErrClosed)
	if errors.Is(err, objects.ErrLost) && !excused {
		return wrong("an object was lost while its owner lived and a borrower held it: %v", err)
	}
	return err
}

// borrowRef holds another node's object for a while, through that node's closing or crash.
func borrowRef(r *round) error {
	c, host := r.recipe(), r.anyNode()
	r.start("%d bytes in %d layers from %s", c.Size, c.Layers, host)
	h, err := shelfType.Spawn(r.ctx, r.node, struct{}{}, actors.On(host))
	if err != nil {
		return err
	}
	ref, err := produce.Call(r.ctx, h, c)
	if h.Release(); err != nil {
		return err
	}
	pause(r.ctx, r.upTo(600*time.Millisecond))
	return c.verify(r.ctx, ref)
}

// keepDurably stores a durable object, has another node read it, and deletes it.
func keepDurably(r *round) (err error) {
	c, host := r.recipe(), r.anyNode()
	r.start("%d bytes for %s", c.Size, host)
	ref, err := objects.Put(r.ctx, r.node, parcel{Data: c.bytes()}, objects.Durable())
	if err != nil {
		return err
	}
	defer func() {
		if failure := ref.Delete(context.WithoutCancel(r.ctx)); err == nil {
			err = failure
		}
	}()
	h, err := spawn(r, shelfType, host)
	if err != nil {
		return err
	}
	if err := give.Call(r.ctx, h, handOn{Ref: ref}); err != nil {
		return err
	}
	return inspect.Call(r.ctx, h, c)
}
