package tasks_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

// value says what its Data must be, so that any reader can check it.
type value struct {
	Script, N, Size int
	Data            []byte
}

type ref = objects.Ref[value]

func valueOf(n, size int) value {
	return value{N: n, Size: size, Data: bytes.Repeat(fmt.Appendf(nil, "%7d,", n%1e7), size/8)}
}

func (v value) verify() error {
	if !bytes.Equal(v.Data, valueOf(v.N, v.Size).Data) {
		return fmt.Errorf("value %d has the wrong bytes", v.N)
	}
	return nil
}

// job is the argument of a task whose code a test supplies.
type job struct {
	Script int
	Refs   []ref
	Lazy   []objects.Lazy[value]
}

type (
	ctx   = context.Context
	yield = func(value) error
)

var (
	scripts    sync.Map
	lastScript atomic.Int64
)

func (w *world) script(fn any) int {
	id := int(lastScript.Add(1))
	scripts.Store(id, fn)
	w.Cleanup(func() { scripts.Delete(id) })
	return id
}

func script[F any](id int) F {
	fn, _ := scripts.Load(id)
	return fn.(F)
}

var (
	// Next returns the value after its argument, whose Data may be left out.
	Next = tasks.Define("next", func(ctx ctx, v value) (next value, err error) {
		if v.Data != nil {
			err = v.verify()
			clear(v.Data) // nobody else may see this
		}
		if err == nil && v.Script != 0 {
			err = script[func(context.Context, int) error](v.Script)(ctx, v.N+1)
		}
		next = valueOf(v.N+1, v.Size)
		next.Script = v.Script
		return next, err
	})
	// Count yields the values from 0 to N-1.
	Count = tasks.DefineStream("count", func(_ ctx, v value, yield yield) error { return count(v.N, v.Size, yield) })
	// Sum adds up its refs.
	Sum = tasks.Define("sum", func(ctx ctx, j job) (value, error) {
		values, err := objects.GetAll(ctx, j.Refs)
		n, size := 0, 0
		for _, v := range values {
			n, size, err = n+v.N, v.Size, errors.Join(err, v.verify())
		}
		return valueOf(n, size), err
	})
	Do = tasks.Define("do", func(ctx ctx, j job) (value, error) {
		return script[func(context.Context, job) (value, error)](j.Script)(ctx, j)
	})
	Emit = tasks.DefineStream("emit", func(ctx ctx, j job, yield yield) error {
		return script[func(context.Context, func(value) error) error](j.Script)(ctx, yield)
	})
)

func count(n, size int, yield yield) error {
	for i := range n {
		if err := yield(valueOf(i, size)); err != nil {
			return err
		}
	}
	return nil
}
