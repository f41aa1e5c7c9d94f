package vault

// A Delete may overtake what a write has sent. So a write runs under the node's context,
// and a caller that gives up only stops the supply of chunks.

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

var errUnwanted = errors.New("the caller has given up")

// Put stores a value. If it fails or ctx ends, what it wrote is removed in the
// background, for as long as life lasts.
func (v *Vault) Put(ctx, life context.Context, name string, value []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		tries, err := v.write(life, ctx, name, value)
		kept := false
		if !errors.Is(err, errUnwanted) {
			select {
			case done <- err:
				kept = err == nil
			case <-ctx.Done():
			}
		}
		if kept {
			tries = tries[:len(tries)-1]
		} else if err := v.Delete(life, name); err != nil { // it may have been stored after all
			return
		}
		v.discard(life, tries)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write names a value's chunks only when all are stored, so a description that arrives
// late does no harm. Each try has chunks of its own, and it returns their IDs.
func (v *Vault) write(life, caller context.Context, name string, value []byte) (tries []string, err error) {
	for {
		var info *jetstream.ObjectInfo
		var began time.Time
		err = v.do(life, len(value), true, func(ctx context.Context, b *bucket) error {
			began = time.Now().Round(0) // the wall clock goes on while a machine is suspended
			info = &jetstream.ObjectInfo{Bucket: v.name, NUID: rand.Text(), ObjectMeta: jetstream.ObjectMeta{
				Name: name, Metadata: map[string]string{formatKey: strconv.Itoa(format)},
				Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(v.store.MaxValue(), maxChunk))},
			}}
			tries = append(tries, info.NUID)
			return b.writeChunks(ctx, caller, info, value)
		})
		if err == nil {
			err = v.do(life, 0, true, func(ctx context.Context, b *bucket) error { return b.describe(ctx, info) })
		}
		if err != nil || time.Since(began) < abandoned/2 { // else its chunks may have been taken for abandoned
			return tries, err
		}
	}
}

// discard removes chunks that nothing names. A sweep takes those that it cannot.
func (v *Vault) discard(ctx context.Context, tries []string) {
	for _, nuid := range tries {
		if v.do(ctx, 0, false, func(ctx context.Context, b *bucket) error {
			return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.chunks(nuid)))
		}) != nil {
			return
		}
	}
}
