package vault

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/registry/kv"
)

// Get returns a value.
func (v *Vault) Get(ctx context.Context, name string) ([]byte, error) {
	var info *jetstream.ObjectInfo
	err := v.do(ctx, 0, false, func(ctx context.Context, b *bucket) (err error) {
		info, err = b.find(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	if n, _ := strconv.Atoi(info.Metadata[formatKey]); n > format {
		return nil, kv.ErrNewerFormat
	}
	value := make([]byte, info.Size)
	if info.Chunks > 1 && v.bucket.Load().streamed(ctx, name, value) {
		return value, nil
	}
	return v.fromLeader(ctx, info, value[:0])
}

// streamed fills value from any replica, three times as fast as fromLeader, and reports
// whether it is whole. A replica that lags ends the value where it has got to.
func (b *bucket) streamed(ctx context.Context, name string, value []byte) bool {
	ctx, cancel := attempt(ctx, len(value))
	defer cancel()
	r, err := b.Get(ctx, name)
	if err != nil {
		return false
	}
	defer r.Close()
	if _, err = io.ReadFull(r, value); err == nil {
		_, err = io.Copy(io.Discard, r) // the digest is checked at the end
	}
	return err == nil
}

// fromLeader appends a value's chunks. Only it may say that a value is damaged.
func (v *Vault) fromLeader(ctx context.Context, info *jetstream.ObjectInfo, value []byte) ([]byte, error) {
	digest, chunk := sha256.New(), new(jetstream.RawStreamMsg)
	for range info.Chunks {
		after := chunk.Sequence
		err := v.do(ctx, 0, false, func(ctx context.Context, b *bucket) (err error) {
			chunk, err = b.readChunk(ctx, info, after)
			return err
		})
		if err != nil {
			return nil, err
		}
		value = append(value, chunk.Data...)
		digest.Write(chunk.Data)
	}
	if jetstream.GetObjectDigestValue(digest) != info.Digest {
		return nil, fmt.Errorf("%w: it does not match its checksum", kv.ErrDamaged)
	}
	return value, nil
}

// readChunk returns a value's first chunk after a position in the stream.
func (b *bucket) readChunk(ctx context.Context, info *jetstream.ObjectInfo, after uint64) (*jetstream.RawStreamMsg, error) {
	chunk, err := confirmed(ctx, b, jetstream.ErrMsgNotFound, func() (*jetstream.RawStreamMsg, error) {
		return b.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(b.chunks(info.NUID)))
	})
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return chunk, err
	}
	if _, err := b.find(ctx, info.Name); err != nil { // it may have been deleted meanwhile
		return nil, err
	}
	return nil, fmt.Errorf("%w: a chunk is missing", kv.ErrDamaged)
}
