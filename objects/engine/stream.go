package engine

import (
	"context"
	"errors"
	"runtime"
)

// Source is where a stream's items come from.
type Source interface {
	// Open claims the stream for one reader.
	Open() error
	// Next returns an item with a hold. At the end it returns none, and the
	// producer's error if there was one.
	Next(context.Context) (*Object, error)
	// Close cancels the producer and drops what was not read.
	Close()
}

// Stream is what an objects.Stream is made of. Other packages convert between the two.
type Stream struct{ feed *feed }

type feed struct {
	source  Source
	err     error
	lenient bool
}

// NewStream wraps a source, which is closed when the stream is collected. If it is
// lenient, so are the holds on its items.
func NewStream(source Source, lenient bool) Stream {
	f := &feed{source: source, lenient: lenient}
	runtime.AddCleanup(f, Source.Close, source)
	return Stream{f}
}

// Lenient reports what NewStream was given.
func (s Stream) Lenient() bool { return s.feed.lenient }

// FailedStream returns a stream that has only an error.
func FailedStream(err error) Stream { return Stream{&feed{err: err}} }

// Each shows yield the items, each with a hold, until it returns false. It then
// closes the stream.
func (s Stream) Each(ctx context.Context, yield func(*Object) bool) error {
	if s.feed == nil {
		return errors.New("the stream is zero: get one from Go")
	}
	if s.feed.source == nil {
		return s.feed.err
	}
	if err := s.feed.source.Open(); err != nil {
		return err
	}
	defer s.Close()
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if o, err := s.feed.source.Next(ctx); o == nil || !yield(o) {
			return err
		}
	}
}

// Close cancels the producer and drops what was not read.
func (s Stream) Close() {
	if s.feed != nil && s.feed.source != nil {
		s.feed.source.Close()
	}
}
