package vault

// Values have the format of NATS's object store, but its client does not write them: its Put
// sends a refused chunk again, late and from a buffer that it has reused, and reports success.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxChunk = 256 << 10
	// window is how many chunks of a value may await their acknowledgement.
	window = 16
)

// writeChunks stores a value under info.NUID, and completes info. It stops early when
// caller ends. After an error the chunks are of no use, since some may be missing.
func (b *bucket) writeChunks(ctx, caller context.Context, info *jetstream.ObjectInfo, value []byte) error {
	js, _ := jetstream.New(b.js.Conn()) // its own, so that unanswered chunks are forgotten with it
	defer js.CleanupPublisher()
	var sent []jetstream.PubAckFuture
	var last uint64
	settle := func(leave int) error {
		for ; len(sent) > leave; sent = sent[1:] {
			select {
			case ack := <-sent[0].Ok():
				if ack.Sequence <= last {
					return errors.New("chunks were stored out of order")
				}
				last = ack.Sequence
			case err := <-sent[0].Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	digest := sha256.New()
	for chunk := range slices.Chunk(value, int(info.Opts.ChunkSize)) {
		if err := settle(window - 1); err != nil {
			return err
		} else if caller.Err() != nil {
			break
		}
		ack, err := js.PublishAsync(b.chunks(info.NUID), chunk, jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		sent = append(sent, ack)
		digest.Write(chunk)
		info.Chunks++
	}
	if err := settle(0); caller.Err() != nil {
		return errUnwanted
	} else if err != nil {
		return err
	}
	info.Size, info.Digest = uint64(len(value)), jetstream.GetObjectDigestValue(digest)
	return nil
}

// describe gives chunks their name. It may be repeated.
func (b *bucket) describe(ctx context.Context, info *jetstream.ObjectInfo) error {
	data, err := json.Marshal(info)
	if err == nil {
		_, err = b.js.PublishMsg(ctx, &nats.Msg{
			Subject: b.description(info.Name), Data: data, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}},
		})
	}
	return err
}
