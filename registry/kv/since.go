package kv

import (
	"context"
	"errors"
	"iter"
	"sync"
)

const (
	// farBehind is how many items Since reads singly, before it looks how many more there may be.
	farBehind = 8
	// stretches is how many parts of the rest it reads at once.
	stretches = 8
)

// Since yields, oldest first, the items under prefix that are newer than revision,
// or ends with an error. One that cannot be decoded has only its key and revision.
// What is written meanwhile may be yielded after an earlier value of its key.
func (s *Store) Since(ctx context.Context, prefix string, revision uint64) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for n := 0; ; n++ {
			var items []Item
			var err error
			if n == farBehind {
				items, err = s.spread(ctx, prefix, revision)
			} else if items, err = s.stretch(ctx, prefix, revision, revision+1); errors.Is(err, ErrNotFound) {
				return
			}
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, it := range items {
				if revision = it.Revision; !yield(it, nil) {
					return
				}
			}
		}
	}
}

// stretch reads on from one revision until it has reached another. It returns what it has read with any error.
func (s *Store) stretch(ctx context.Context, prefix string, from, to uint64) (items []Item, err error) {
	for from < to {
		it, err := s.Next(ctx, prefix, from)
		if it.Revision == 0 {
			return items, err
		}
		items, from = append(items, it), it.Revision
	}
	return items, nil
}

// spread reads several stretches at once, and returns as much as has no hole in it.
func (s *Store) spread(ctx context.Context, prefix string, from uint64) (items []Item, err error) {
	last, err := s.Revision(ctx)
	if err != nil || last <= from {
		return nil, err
	}
	var parts [stretches][]Item
	var failures [stretches]error
	var wg sync.WaitGroup
	edge := func(i int) uint64 { return from + (last-from)*uint64(i)/stretches }
	for i := range parts {
		wg.Go(func() { parts[i], failures[i] = s.stretch(ctx, prefix, edge(i), edge(i+1)) })
	}
	wg.Wait()
	for i, part := range parts {
		for _, it := range part {
			if it.Revision > from {
				items, from = append(items, it), it.Revision
			}
		}
		if errors.Is(failures[i], ErrNotFound) {
			break
		} else if failures[i] != nil {
			return nil, failures[i]
		}
	}
	return items, nil
}
