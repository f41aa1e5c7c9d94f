package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/objects/store"
	"github.com/troupe-go/troupe/transport"
)

const (
	promptWait = 500 * time.Millisecond
	retryPause = 50 * time.Millisecond
	busyPause  = 2 * time.Millisecond
	minRounds  = 3 // of failed fetches before a reader gives up
)

// bell is a Waiter that one goroutine blocks on.
type bell chan struct{}

func (b bell) Settled(*Object, int) {
	select {
	case b <- struct{}{}:
	default:
	}
}

func prompt(o *Object) bool { return o.Value.detail != nil && o.Value.detail.prompt }

// await waits for a bell. If that is expected soon, a task keeps its CPU for a
// while: were every task to give it up just to ask where its arguments are, all
// that are queued would start, and then run and hold their arguments at once.
func await(ctx context.Context, b bell, soon bool) error {
	if soon {
		select {
		case <-b:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(promptWait):
		}
	}
	return run.Await(ctx, b)
}

// sleep unlocks until b rings or ctx ends.
func (e *Engine) sleep(ctx context.Context, o *Object, b bell) error {
	soon, q := prompt(o), queued(o)
	e.Unlock()
	err := cycle(ctx, q)
	if err == nil {
		err = await(ctx, b, soon)
	}
	if e.Lock(); err != nil {
		e.Unsubscribe(o, b)
	}
	return err
}

// awaitStanding returns once the owners of refs know of this node, or cannot. It fails
// for refs that were freed on their way, so that their message counts as lost.
func (e *Engine) awaitStanding(ctx context.Context, refs []*Object) error {
	if len(refs) == 0 {
		return nil
	}
	e.Lock()
	defer e.Unlock()
	for _, o := range refs {
		for o.Standing == refcount.Asked && o.Value.state != failed && e.ctx.Err() == nil {
			b, owner := make(bell, 1), o.Owner
			o.Value.addWaiter(notice{b, forStanding, o})
			e.Await(owner, 1)
			err := e.sleep(ctx, o, b)
			if e.Await(owner, -1); err != nil {
				return err
			}
		}
		if o.Late() {
			return fmt.Errorf("%w: %w: the message came after its sender had given up the link, and freed what it refers to", ErrLost, transport.ErrUnreachable)
		}
	}
	return nil
}

// contents is an object's bytes, which stay put until close.
type contents struct {
	data []byte
	refs []*Object
	blob *store.Blob
}

func (e *Engine) close(c contents) {
	if c.blob != nil {
		c.blob.Unpin()
	}
	if len(c.refs) > 0 {
		e.Lock()
		e.table.Release(c.refs...)
		e.Unlock()
	}
}

// open waits for an object's value and brings it here. It is called and returns
// with the lock held, and the caller has a hold.
func (e *Engine) open(ctx context.Context, o *Object) (c contents, err error) {
	v := &o.Value
	var trouble struct {
		since  time.Time
		rounds int
	}
	for {
		if e.want(o); v.state == failed {
			return c, Failure(o)
		}
		if v.state != ready {
			b := make(bell, 1)
			e.Subscribe(o, b, 0)
			if err := e.sleep(ctx, o, b); err != nil {
				return c, err
			}
			continue
		}
		var r *replica
		if v.data() == "" {
			if r = e.replica(o.ID, v.more().sum); r == nil {
				err := e.fetch(ctx, o)
				if !errors.Is(err, transport.ErrUnreachable) {
					if err != nil {
						return c, err
					}
				} else if trouble.rounds++; trouble.rounds == 1 {
					trouble.since = time.Now()
				} else if trouble.rounds > minRounds && time.Since(trouble.since) > e.cfg.Patience {
					return c, fmt.Errorf("%w: no copy of %s is within reach: %w", ErrLost, describe(o), err)
				} else if err := e.pause(ctx, retryPause); err != nil {
					return c, err
				}
				continue
			}
		}
		v.read = true // not sooner: a reader that finds the value lost has not seen it
		c = contents{data: unsafe.Slice(unsafe.StringData(v.data()), len(v.data())), refs: slices.Clone(o.Nested())}
		for _, child := range c.refs {
			e.table.Retain(child)
		}
		if r == nil {
			return c, nil
		}
		if c.data, err = e.pin(ctx, o.ID, r.blob); err == nil {
			c.blob = r.blob
			return c, nil
		}
		if e.table.Release(c.refs...); !spoilt(err) {
			return contents{}, err
		}
	}
}

func spoilt(err error) bool { return errors.Is(err, store.ErrGone) || errors.Is(err, store.ErrDamaged) }

// pin unlocks if it has to read from disk.
func (e *Engine) pin(ctx context.Context, id ids.ID, b *store.Blob) ([]byte, error) {
	if data, ok := b.TryPin(); ok {
		return data, nil
	}
	e.Unlock()
	data, err := b.Pin(ctx)
	if e.Lock(); spoilt(err) {
		e.spoil(id, b, err)
		e.Unlock() // the owner, if that is this node, hears of it now
		e.Lock()
	}
	return data, err
}

func (e *Engine) pause(ctx context.Context, d time.Duration) error {
	e.Unlock()
	defer e.Lock()
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// View decodes an object that the caller has a hold on, and shows it to use.
// With opt.Alias the value may point into the store, until use returns.
func View[T any](ctx context.Context, t run.Type[T], o *Object, opt codec.Options, use func(T) error) error {
	e := o.Value.engine
	e.Lock()
	c, err := e.open(ctx, o)
	if e.Unlock(); errors.Is(err, store.ErrClosed) && e.ctx.Err() != nil {
		return e.closed()
	} else if err != nil {
		return err
	}
	defer e.close(c)
	opt.Alias = opt.Alias && c.blob != nil
	v, err := decodeContents(ctx, e, t, c, opt)
	if err != nil {
		return fmt.Errorf("object %v: %w", o.ID, err)
	}
	return use(v)
}

func decodeContents[T any](ctx context.Context, e *Engine, t run.Type[T], c contents, opt codec.Options) (T, error) {
	if !t.HasRefs() {
		return t.Decode(c.data, opt)
	}
	return decode(ctx, &Unpacker{engine: e, refs: c.refs}, t, c.data, opt)
}

// Get returns a copy of the value of an object that the caller has a hold on.
func Get[T any](ctx context.Context, t run.Type[T], o *Object, opt codec.Options) (v T, err error) {
	defer run.Resume(ctx)
	opt.Alias = false
	err = View(ctx, t, o, opt, func(got T) error {
		v = got
		return nil
	})
	return v, err
}

// GetTiny reads a hold's value if that is tiny, here and sound, and reports whether it is.
func GetTiny[T any](t run.Type[T], h *Hold, v *T) bool {
	e, err := h.lock()
	if err != nil {
		return false
	}
	value := &h.object.Value
	data := value.data()
	ok := value.state == ready && data != "" && !t.HasRefs()
	value.read = value.read || ok
	if e.Unlock(); ok {
		*v, err = t.Decode(unsafe.Slice(unsafe.StringData(data), len(data)), h.Options())
	}
	return ok && err == nil
}

// GetHeld is Get for a Hold.
func GetHeld[T any](ctx context.Context, t run.Type[T], h *Hold) (v T, err error) {
	if GetTiny(t, h, &v) {
		return v, nil
	}
	o, err := h.Retain()
	if err != nil {
		return v, err
	}
	defer run.Resume(ctx)
	defer Unhold(o)
	return Get(ctx, t, o, h.Options())
}

// GetLocal decodes a value that Produce returned on this node, and that holds no refs.
func GetLocal[T any](ctx context.Context, e *Engine, t run.Type[T], id ids.ID, sum uint32, opt codec.Options) (v T, err error) {
	e.Lock()
	r, err := e.replica(id, sum), store.ErrGone
	var data []byte
	if r != nil {
		data, err = e.pin(ctx, id, r.blob)
	}
	if e.Unlock(); err != nil {
		return v, err
	}
	defer r.blob.Unpin()
	opt.Alias = false
	return t.Decode(data, opt)
}

// Remote reports whether reading a hold's object would fetch it from another node.
func (h *Hold) Remote() bool {
	e, err := h.lock()
	if err != nil {
		return false
	}
	defer e.Unlock()
	v := &h.object.Value
	return v.state == ready && v.data() == "" && e.replica(h.object.ID, v.more().sum) == nil
}

// Lenient says, of a hold that has just been made, whether reading through it or
// its clones may drop the fields that the reader's type lacks.
func (h *Hold) Lenient(drop bool) *Hold {
	h.Mark = drop
	return h
}

// Options returns how the hold's value is decoded.
func (h *Hold) Options() codec.Options { return codec.Options{DropUnknown: h.Mark} }
