package vault

// NATS's client cannot tidy up after a write whose context has ended, and a Delete may
// overtake what it has sent. So a write runs under the node's context, and a caller
// that gives up only stops supplying bytes.

import (
	"bytes"
	"context"
	"errors"
	"io"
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
		err := v.write(life, ctx, name, value)
		if !errors.Is(err, errUnwanted) {
			select {
			case done <- err:
				if err == nil {
					return
				}
			case <-ctx.Done():
			}
		}
		_ = v.Delete(life, name) // it may have been stored after all
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *Vault) write(life, caller context.Context, name string, value []byte) error {
	return v.do(life, len(value), true, func(ctx context.Context, b *bucket) error {
		meta := jetstream.ObjectMeta{
			Name: name, Metadata: map[string]string{formatKey: strconv.Itoa(format)},
			Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(v.store.MaxValue(), 256<<10))},
		}
		began := time.Now().Round(0) // the wall clock goes on while a machine is suspended
		_, err := b.Put(ctx, meta, wanted{caller, bytes.NewReader(value)})
		if err == nil && time.Since(began) > abandoned/2 {
			return errStalled
		}
		return err
	})
}

// wanted reads for as long as its context lasts.
type wanted struct {
	ctx context.Context
	io.Reader
}

func (w wanted) Read(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, errUnwanted
	}
	return w.Reader.Read(p)
}
