package kv

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	listWindow  = 32   // reads in flight for one List
	pageOverlap = 1000 // keys that two pages of a listing share
)

// Get returns a key's value and revision from the leader, or ErrNotFound.
func (s *Store) Get(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	it, err := s.Item(ctx, key)
	return it.Value, it.Revision, err
}

// Item is Get, with the time of the write.
func (s *Store) Item(ctx context.Context, key string) (Item, error) {
	if err := checkKey(key); err != nil {
		return Item{}, err
	}
	it, err := s.read(ctx, key)
	if errors.Is(err, ErrNotFound) && s.Replicas() > 1 {
		if err := s.Barrier(ctx); err != nil {
			return Item{}, err
		}
		return s.read(ctx, key)
	}
	return it, err
}

func (s *Store) read(ctx context.Context, key string) (it Item, err error) {
	err = s.do(ctx, func(ctx context.Context) (err error) {
		it, err = s.last(ctx, key)
		return err
	})
	if err != nil {
		return Item{}, err
	}
	// A marker with no token is a reservation. A reader that polls must not keep a slower writer from using it.
	if it.Deleted && (it.token != token{} || time.Since(it.Time) > s.cfg.Patience) {
		s.removeMarker(ctx, key, it.Revision)
	}
	if it.Deleted || it.Revision == 0 {
		return Item{}, ErrNotFound
	}
	return it, nil
}

func (s *Store) last(ctx context.Context, key string) (Item, error) {
	return s.fetch(ctx, map[string]any{"last_by_subj": s.subjects + key})
}

// fetch reads one message. The item is zero if there is none.
func (s *Store) fetch(ctx context.Context, query map[string]any) (Item, error) {
	var r response
	if err := s.api(ctx, "STREAM.MSG.GET", query, &r); code(err) == codeNoMessage {
		return Item{}, nil
	} else if err != nil {
		return Item{}, err
	}
	it := Item{Key: strings.TrimPrefix(r.Message.Subject, s.subjects), Revision: r.Message.Seq, Time: r.Message.Time}
	if err := it.unseal(r.Message.Data); err != nil {
		return it, final{err}
	}
	return it, nil
}

// filter turns a prefix of whole tokens, with or without its last dot, into a subject filter.
func (s *Store) filter(prefix string) (string, error) {
	if prefix == "" {
		return s.subjects + ">", nil
	}
	prefix = strings.TrimSuffix(prefix, ".")
	return s.subjects + prefix + ".>", checkKey(prefix)
}

// Keys returns, sorted, the keys under a prefix of whole tokens. It has every
// key that existed throughout the call, and may have some that were just deleted.
func (s *Store) Keys(ctx context.Context, prefix string) ([]string, error) {
	filter, err := s.filter(prefix)
	if err != nil {
		return nil, err
	}
	if err := s.Barrier(ctx); err != nil {
		return nil, err
	}
	var keys []string
	var reached string
	for offset := 0; ; {
		var page struct {
			Total int
			State struct{ Subjects map[string]uint64 }
		}
		err := s.do(ctx, func(ctx context.Context) error {
			return s.api(ctx, "STREAM.INFO", map[string]any{"subjects_filter": filter, "offset": offset}, &page)
		})
		if err != nil {
			return nil, err
		}
		subjects := slices.Sorted(maps.Keys(page.State.Subjects))
		if offset > 0 && (len(subjects) == 0 || subjects[0] > reached) {
			offset = max(0, offset-10*pageOverlap) // deletions have moved keys across the page's edge
			continue
		}
		for _, subject := range subjects {
			if key := strings.TrimPrefix(subject, s.subjects); subject > reached && key != barrierKey {
				keys, reached = append(keys, key), subject
			}
		}
		if offset+len(subjects) >= page.Total || len(subjects) == 0 {
			return keys, nil
		}
		offset += max(1, len(subjects)-pageOverlap)
	}
}

// List yields the items under a prefix of whole tokens, in the order of their
// keys. It yields every key that existed throughout once, or ends with an error.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		keys, err := s.Keys(ctx, prefix)
		if err != nil {
			yield(Item{}, err)
			return
		}
		for batch := range slices.Chunk(keys, listWindow) {
			var items [listWindow]Item
			var failures [listWindow]error
			var wg sync.WaitGroup
			for i, key := range batch {
				wg.Go(func() { items[i], failures[i] = s.read(ctx, key) })
			}
			wg.Wait()
			for i, err := range failures[:len(batch)] {
				if !errors.Is(err, ErrNotFound) && (!yield(items[i], err) || err != nil) {
					return
				}
			}
		}
	}
}

// Revision returns the revision of the bucket's latest write.
func (s *Store) Revision(ctx context.Context) (revision uint64, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		info, err := s.info(ctx)
		revision = info.State.LastSeq
		return err
	})
	return revision, err
}

// Next returns the oldest item under prefix that is newer than revision, or
// ErrNotFound. An item that cannot be decoded comes with its key and revision
// beside the error.
func (s *Store) Next(ctx context.Context, prefix string, revision uint64) (it Item, err error) {
	filter, err := s.filter(prefix)
	if err != nil {
		return Item{}, err
	}
	err = s.do(ctx, func(ctx context.Context) (err error) {
		it, err = s.fetch(ctx, map[string]any{"seq": revision + 1, "next_by_subj": filter})
		return err
	})
	if err == nil && it.Revision == 0 {
		err = ErrNotFound
	}
	return it, err
}

// Watch calls fn, on one goroutine, for changes to the announced keys that
// match a NATS subject pattern. Changes can be missed, so they are hints.
func (s *Store) Watch(pattern string, fn func(Item)) (stop func(), err error) {
	base := s.cfg.AnnounceOn + "."
	return s.conn.Subscribe(base+pattern, func(m *nats.Msg) {
		it := Item{Key: strings.TrimPrefix(m.Subject, base)}
		it.Revision, _ = strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
		// Before the generation is verified, a change may come from another bucket.
		trusted := s.conn.Up() && s.verified.Load() == s.conn.session.Load()
		if it.Revision != 0 && (s.cfg.KeysOnly || trusted && it.unseal(m.Data) == nil) {
			fn(it)
		}
	})
}
