package registry

// A node changes one name one step at a time, on its caller's goroutine. If the
// caller gives up midway, a background goroutine keeps the turn and finishes.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/registry/kv"
)

type claims struct {
	ever  atomic.Bool
	turns sync.Map // key to a channel that is closed when the turn ends
}

// A turn is the right to change one name.
type turn struct {
	r      *Registry
	key    string
	done   chan struct{}
	shared bool                        // someone else has the turn
	finish func(context.Context) error // what is left to do if the caller gave up
}

func (r *Registry) takeTurn(ctx context.Context, e Entry) (*turn, error) {
	if err := checkName(e.Name); err != nil {
		return nil, err
	}
	t := &turn{r: r, key: nameKey(e.Name, e.Quiet), done: make(chan struct{})}
	for {
		other, taken := r.claims.turns.LoadOrStore(t.key, t.done)
		if !taken {
			return t, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(r.patience()):
			return nil, fmt.Errorf("%w: an earlier change to the name %.80q is still waiting for it", ErrStoreUnavailable, e.Name)
		}
	}
}

func (t *turn) end() {
	r := t.r
	pass := func() {
		if !t.shared {
			r.claims.turns.Delete(t.key)
		}
		close(t.done)
	}
	finish := func() {
		defer pass()
		for errors.Is(t.finish(r.hold.ctx), ErrStoreUnavailable) && sleep(r.hold.ctx, r.interval()) {
		}
	}
	if t.finish == nil || !r.tasks.run(finish) {
		pass()
	}
}

// write tries to store e over revision. If it loses, it returns what is there
// instead. If the outcome is unknown, it arranges for undo to follow a win.
func (t *turn) write(ctx context.Context, e Entry, revision uint64, undo func(context.Context, uint64) error) (won uint64, found kv.Item, err error) {
	if t.r.hold.ctx.Err() != nil {
		return 0, kv.Item{}, errEnded
	}
	t.r.claims.ever.Store(true)
	w := t.r.data.NewWrite(t.key, encodeEntry(e), revision)
	won, err = w.Do(ctx)
	if errors.Is(err, kv.ErrConflict) {
		return 0, w.Found(), nil
	}
	if w.InDoubt() {
		t.finish = func(ctx context.Context) error {
			won, err := w.Do(ctx)
			if err != nil {
				return err
			}
			return undo(ctx, won)
		}
	}
	return won, kv.Item{}, err
}

func (t *turn) release(ctx context.Context, epoch uint64) error {
	err := t.r.data.Delete(ctx, t.key, epoch)
	t.r.cache.changed(kv.Item{Key: t.key, Revision: epoch + 1})
	if errors.Is(err, kv.ErrConflict) {
		return nil
	}
	return err
}

// Claim takes a name for this node, filling in Node, Born and Epoch. It wins if
// the name is free, and otherwise returns the holder. After an error the name
// is not claimed, or is released as soon as the store answers.
func (r *Registry) Claim(ctx context.Context, e Entry) (holder Entry, won bool, err error) {
	t, err := r.takeTurn(ctx, e)
	if err != nil {
		return Entry{}, false, err
	}
	defer t.end()
	e.Node, e.Born, e.Spec = r.id, 0, slices.Clone(e.Spec)
	holder, err = r.fillCache(t.key, e.Quiet, func() (Entry, error) {
		for revision := uint64(0); ; {
			epoch, found, err := t.write(ctx, e, revision, t.release)
			if err != nil {
				return Entry{}, err
			}
			if won = epoch != 0; won {
				return e.at(epoch), nil
			}
			if holder, err := r.standing(ctx, found); err != nil || holder.Epoch != 0 {
				return holder, err
			}
			revision = found.Revision
		}
	})
	return holder, won, err
}

// TakeOver moves exactly the claim old to this node, with a new Spec. The
// caller has made sure that old's holder is dead or has given it up. If it
// loses it returns the holder, which is the zero Entry if the name is free.
//
// After an error the name goes back to old's holder as soon as the store
// answers, though perhaps with a new Epoch.
func (r *Registry) TakeOver(ctx context.Context, old Entry, spec []byte) (holder Entry, won bool, err error) {
	if old.Epoch == 0 {
		return Entry{}, false, fmt.Errorf("taking over %.80q needs an entry that came from the store", old.Name)
	}
	t, err := r.takeTurn(ctx, old)
	if err != nil {
		return Entry{}, false, err
	}
	defer t.end()
	e := old
	e.Node, e.Spec = r.id, slices.Clone(spec)
	restored := encodeEntry(old)
	holder, err = r.fillCache(t.key, e.Quiet, func() (Entry, error) {
		epoch, found, err := t.write(ctx, e, old.Epoch, func(ctx context.Context, epoch uint64) error {
			_, err := r.data.Swap(ctx, t.key, restored, epoch)
			return err
		})
		if err != nil {
			return Entry{}, err
		}
		if won = epoch != 0; won {
			return e.at(epoch), nil
		}
		return r.standing(ctx, found)
	})
	return holder, won, err
}

// Release deletes exactly that claim, if it still stands. If ctx ends or the
// store is unavailable, the release is finished in the background.
func (r *Registry) Release(ctx context.Context, e Entry) error {
	if err := checkName(e.Name); err != nil || e.Epoch == 0 {
		return err
	}
	// An epoch is never used again, so a release need not wait for the turn. It
	// takes a free one to keep a later Claim from losing to what it is removing.
	t := &turn{r: r, key: nameKey(e.Name, e.Quiet), done: make(chan struct{})}
	_, t.shared = r.claims.turns.LoadOrStore(t.key, t.done)
	defer t.end()
	err := t.release(ctx, e.Epoch)
	if err != nil {
		t.finish = func(ctx context.Context) error { return t.release(ctx, e.Epoch) }
	}
	return err
}
