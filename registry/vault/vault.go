// Package vault keeps the values of durable objects in a JetStream object store,
// beside the control store. A value is written once, under a name that is never
// used again.
package vault

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/registry/kv"
)

const (
	format, formatKey = 1, "troupe-format"
	// An operation may take patience, and a second for each slowest bytes.
	patience, slowest = 15 * time.Second, 5 << 20
)

var (
	// ErrNotDurable refuses to keep something in a store that would not.
	ErrNotDurable = errs.Define("troupe.NotDurable",
		"the control store is in memory, so nothing in it would last: set Config.DataDir on the first node, or use Config.NATS")
	// ErrNotFound means that no value has the name.
	ErrNotFound = errors.New("it was deleted from the durable store")
)

// Vault is safe for concurrent use.
type Vault struct {
	store  *kv.Store
	name   string
	bucket atomic.Pointer[bucket]
}

// New returns the vault of a cluster. Its bucket is made by Prepare, or the first Put.
func New(store *kv.Store, namespace string) *Vault {
	return &Vault{store: store, name: "troupe-" + namespace + "-objects"}
}

// Prepare makes the bucket of a replicated store ahead of need, since NATS cannot
// place three replicas while one of three servers is down.
func (v *Vault) Prepare(ctx context.Context) {
	if v.store.Replicas() > 1 {
		ctx, cancel := context.WithTimeout(ctx, patience/3)
		defer cancel()
		_, _ = v.open(ctx, true) // the first Put tries again, and says what is wrong
	}
}

// attempt bounds one try at moving a value of a size.
func attempt(ctx context.Context, size int) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, patience/3+time.Duration(size/slowest)*time.Second)
}

// do runs op, again and again through an outage, until a limit for a value of a size.
func (v *Vault) do(ctx context.Context, size int, create bool, op func(context.Context, *bucket) error) error {
	for end := time.Now().Add(patience); ; {
		within, cancel := attempt(ctx, size)
		b, err := v.open(within, create)
		if err == nil {
			err = op(within, b)
		}
		cancel()
		switch {
		case err == nil, errors.Is(err, errUnwanted), errors.Is(err, ErrNotDurable), errors.Is(err, kv.ErrDamaged):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, jetstream.ErrObjectNotFound), errors.Is(err, jetstream.ErrBucketNotFound):
			return ErrNotFound
		case kv.Full(err):
			return fmt.Errorf("%w: it refused a durable object: free some disk there, or relax JetStream's limits: %w", kv.ErrStoreUnavailable, err)
		case time.Now().After(end):
			return fmt.Errorf("%w (%s): check that it is running and reachable; %s", kv.ErrStoreUnavailable, err.Error(), kv.DiskRemedy)
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// Delete removes a value, if it is there.
func (v *Vault) Delete(ctx context.Context, name string) error {
	err := v.do(ctx, 0, false, func(ctx context.Context, b *bucket) error {
		return b.remove(ctx, name)
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
