package kv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const barrierKey = "_barrier"

// Swap sets key to value if the key is at revision, where 0 means absent, and
// returns the new revision. Otherwise it fails with ErrConflict.
//
// If an answer is lost, Swap recognises its own write by a token in the value.
// It cannot once another writer has replaced that value, and then reports
// ErrConflict. After any other error the write may have happened: use a Write
// to find out.
func (s *Store) Swap(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return s.NewWrite(key, value, revision).Do(ctx)
}

// Delete removes key if it is at revision, and otherwise fails with ErrConflict.
func (s *Store) Delete(ctx context.Context, key string, revision uint64) error {
	if revision == 0 {
		return fmt.Errorf("deleting %.80q needs the revision that it is at", key)
	}
	// Only a write is ordered with other writes, so a marker goes in first.
	marker, err := s.newWrite(kindMarker, key, nil, revision).Do(ctx)
	if err == nil && marker != 0 {
		s.removeMarker(context.WithoutCancel(ctx), key, marker)
	}
	return err
}

// removeMarker removes a key's revisions up to a marker. It tries once: a marker that
// it leaves is removed by whoever next reads it.
func (s *Store) removeMarker(ctx context.Context, key string, revision uint64) {
	_ = s.once(ctx, s.checked(func(ctx context.Context) error {
		return s.api(ctx, "STREAM.PURGE", map[string]any{"filter": s.subjects + key, "seq": revision + 1}, new(response))
	}))
}

// Barrier returns once a replicated bucket has committed a write, which shows
// that the leader in reach has not been deposed. It costs nothing with one replica.
func (s *Store) Barrier(ctx context.Context) error {
	if s.Replicas() == 1 {
		return nil
	}
	return s.do(ctx, func(ctx context.Context) error {
		return s.request(ctx, &nats.Msg{Subject: s.subjects + barrierKey, Data: seal(kindValue, token{}, nil)}, new(response))
	})
}

// Write is one compare-and-swap that can be resumed until its outcome is
// known, and takes effect at most once. It is for one goroutine at a time.
type Write struct {
	s        *Store
	key      string
	data     []byte
	token    token
	marker   bool
	create   bool   // the key is expected to have no value
	expect   uint64 // for create: 0, or the revision of a marker
	doubt    bool   // an attempt went unanswered
	revision uint64 // once written
	found    Item   // on conflict
}

// NewWrite prepares what Swap does.
func (s *Store) NewWrite(key string, value []byte, revision uint64) *Write {
	return s.newWrite(kindValue, key, value, revision)
}

func (s *Store) newWrite(kind byte, key string, value []byte, revision uint64) *Write {
	w := &Write{s: s, key: key, marker: kind == kindMarker, create: revision == 0, expect: revision}
	_, _ = rand.Read(w.token[:]) // documented never to fail
	w.data = seal(kind, w.token, value)
	return w
}

// Do performs or resumes the write, with the results of Swap.
func (w *Write) Do(ctx context.Context) (uint64, error) {
	err := w.s.do(ctx, w.attempt)
	return w.revision, err
}

// Try is Do with a single attempt, for a write that would be wrong after an outage.
func (w *Write) Try(ctx context.Context) (uint64, error) {
	err := w.s.once(ctx, w.s.checked(w.attempt))
	if f, ok := errors.AsType[final](err); ok {
		return 0, f.error
	} else if err != nil {
		return 0, w.s.unavailable(err)
	}
	return w.revision, nil
}

// InDoubt reports whether the write may have happened although Do has not said so.
func (w *Write) InDoubt() bool { return w.doubt }

// Found returns what the key held when Do reported ErrConflict. Its Revision is 0 if it held nothing.
func (w *Write) Found() Item { return w.found }

func (w *Write) attempt(ctx context.Context) error {
	if err := checkKey(w.key); err != nil {
		return final{err}
	}
	if n, limit := len(w.data)-headerSize, w.s.MaxValue(); n > limit {
		// The limit may have fallen since an attempt that went unanswered.
		if w.doubt {
			if it, err := w.s.last(ctx, w.key); err != nil {
				return err
			} else if it.token == w.token {
				w.revision, w.doubt = it.Revision, false
				return nil
			}
		}
		return final{fmt.Errorf("%w: %d bytes, and the limit is %d: store less, or raise the NATS server's max_payload", ErrTooLarge, n, limit)}
	}
	for w.revision == 0 {
		err := w.reserve(ctx)
		if err == nil {
			err = w.publish(ctx)
		}
		if c := code(err); c != codeWrongSequence && c != codeWriteInFlight {
			return err
		}
		it, err := w.s.last(ctx, w.key)
		vacant := it.Revision == 0 || it.Deleted
		switch {
		case err != nil:
			return err
		case it.token == w.token:
			w.revision = it.Revision
		case it.Revision == w.expect:
			return errors.New("another write to the key is in flight")
		case w.create && vacant:
			w.expect = it.Revision
		case w.marker && vacant && w.doubt:
			return nil // a reader has removed our marker
		default:
			if w.doubt = false; !vacant {
				w.found = it
			}
			return final{ErrConflict}
		}
	}
	w.doubt = false
	return nil
}

// reserve gives a new key a revision to expect. Absence may come again, but a revision
// never does, and a late copy of the marker is only another way of being absent.
func (w *Write) reserve(ctx context.Context) (err error) {
	if w.expect == 0 && w.s.cfg.Reserve {
		w.expect, err = w.send(ctx, seal(kindMarker, token{}, nil), true)
	}
	return err
}

func (w *Write) publish(ctx context.Context) (err error) {
	switch w.revision, err = w.send(ctx, w.data, w.marker); {
	case err == nil:
		w.doubt = false
	case code(err) == 0 && !errors.Is(err, nats.ErrNoResponders):
		w.doubt = true
	}
	return err
}

// send returns the revision that it made, or 0.
func (w *Write) send(ctx context.Context, data []byte, marker bool) (uint64, error) {
	msg := &nats.Msg{Subject: w.s.subjects + w.key, Data: data, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(w.expect, 10)},
	}}
	if marker {
		msg.Header.Set("KV-Operation", "DEL")
	}
	if w.s.durable && w.expect != 0 { // see keepOne
		msg.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	var ack response
	if err := w.s.request(ctx, msg, &ack); err != nil {
		return 0, err
	}
	return ack.Seq, nil
}
