package objects

import (
	"context"
	"iter"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/objects/engine"
)

// Stream is the items that a task or a method yields, each an object. It can be
// read once, on the node that started it. The producer stays at most a window
// ahead of the reader.
type Stream[T any] engine.Stream

// Values yields the items in order. If the producer fails or ctx ends, the last
// thing yielded is that error. Leaving the loop cancels the producer.
func (s Stream[T]) Values(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		t, err := typeOf[T]()
		var v T
		if err == nil {
			if ended := engine.Stream(s).Each(ctx, func(o *engine.Object) bool {
				v, err = engine.Get(ctx, t, o, codec.Options{DropUnknown: engine.Stream(s).Lenient()})
				engine.Unhold(o)
				return err == nil && yield(v, nil)
			}); ended != nil {
				err = ended
			}
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// Refs is like Values, but yields refs and fetches nothing. They outlive the stream.
func (s Stream[T]) Refs(ctx context.Context) iter.Seq2[Ref[T], error] {
	return func(yield func(Ref[T], error) bool) {
		if err := engine.Stream(s).Each(ctx, func(o *engine.Object) bool {
			return yield(Ref[T](engine.Give(ctx, o).Lenient(engine.Stream(s).Lenient()).Ref()), nil)
		}); err != nil {
			yield(Ref[T]{}, err)
		}
	}
}

// Close cancels the producer of a stream that will not be read.
func (s Stream[T]) Close() { engine.Stream(s).Close() }
