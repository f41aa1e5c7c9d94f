package vault

import (
	"context"
	"encoding/base64"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// barrierName is an empty object, written to confirm the leader. No value has this name.
const barrierName = "_barrier"

// bucket is the object store, on one NATS connection.
type bucket struct {
	jetstream.ObjectStore
	layout
	js     jetstream.JetStream
	stream jetstream.Stream
	copies int
}

func (v *Vault) open(ctx context.Context, create bool) (*bucket, error) {
	if b := v.bucket.Load(); b != nil && !b.js.Conn().IsClosed() {
		return b, nil
	}
	if !v.store.Durable() {
		return nil, ErrNotDurable
	}
	b := &bucket{js: v.store.JetStream(), layout: layout(v.name)}
	err := b.bind(ctx, v.store.Replicas())
	if errors.Is(err, jetstream.ErrBucketNotFound) && create {
		_, err = b.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: v.name, Replicas: v.store.Replicas()})
		if err == nil || errors.Is(err, jetstream.ErrBucketExists) {
			err = b.bind(ctx, v.store.Replicas())
		}
	}
	if err != nil {
		return nil, err
	}
	v.bucket.Store(b)
	return b, nil
}

// bind turns off direct reads, which the client turns on and which any replica
// answers, however far behind. It gives the bucket the control store's replicas if it can.
func (b *bucket) bind(ctx context.Context, replicas int) (err error) {
	if b.stream, err = b.js.Stream(ctx, "OBJ_"+string(b.layout)); errors.Is(err, jetstream.ErrStreamNotFound) {
		return jetstream.ErrBucketNotFound
	} else if err != nil {
		return err
	}
	cfg := b.stream.CachedInfo().Config
	if cfg.AllowDirect {
		cfg.AllowDirect = false
		if b.stream, err = b.js.UpdateStream(ctx, cfg); err != nil {
			return err
		}
	}
	if b.copies = max(cfg.Replicas, replicas); cfg.Replicas < replicas {
		cfg.Replicas = replicas
		_, _ = b.js.UpdateStream(ctx, cfg) // a server may be down: the next node to join tries again
	}
	b.ObjectStore, err = b.js.ObjectStore(ctx, string(b.layout))
	return err
}

// layout is a bucket's name, from which its subjects follow.
type layout string

// chunks is the subject of a value's bytes.
func (l layout) chunks(nuid string) string { return "$O." + string(l) + ".C." + nuid }

// descriptions starts the subject of each record that names some.
func (l layout) descriptions() string { return "$O." + string(l) + ".M." }

func (l layout) description(name string) string {
	return l.descriptions() + base64.URLEncoding.EncodeToString([]byte(name))
}

// confirmed believes a read's miss only after a write, which a deposed leader could not commit.
func confirmed[T any](ctx context.Context, b *bucket, miss error, read func() (T, error)) (T, error) {
	found, err := read()
	if !errors.Is(err, miss) || b.copies == 1 {
		return found, err
	}
	if _, err := b.PutBytes(ctx, barrierName, nil); err != nil {
		return found, err
	}
	return read()
}

func (b *bucket) find(ctx context.Context, name string, opts ...jetstream.GetObjectInfoOpt) (*jetstream.ObjectInfo, error) {
	return confirmed(ctx, b, jetstream.ErrObjectNotFound, func() (*jetstream.ObjectInfo, error) { return b.GetInfo(ctx, name, opts...) })
}

// remove also takes away the marker that the client's Delete leaves for ever.
func (b *bucket) remove(ctx context.Context, name string) error {
	if _, err := b.find(ctx, name, jetstream.GetObjectInfoShowDeleted()); err != nil {
		return err
	}
	if err := b.Delete(ctx, name); err != nil {
		return err
	}
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.description(name)))
}
