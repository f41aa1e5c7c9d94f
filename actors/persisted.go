package actors

import (
	"context"
	"fmt"
	"reflect"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry/kv"
)

// persisted is an engine.State.
type persisted[T any] struct {
	objects    *objectengine.Engine
	typ        run.Type[T]
	state      *T
	version    int
	migrations []Migration[T]
}

func (p *persisted[T]) Version() int { return p.version }

func (p *persisted[T]) Blank() bool { return blank(reflect.ValueOf(p.state).Elem()) }

// blank reports whether a value is zero but for empty maps and slices.
func blank(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		for i := range v.NumField() {
			if !blank(v.Field(i)) {
				return false
			}
		}
		return true
	}
	return v.IsZero()
}

func (p *persisted[T]) Encode() ([]byte, error) {
	return objectengine.Freeze(p.objects, p.typ, *p.state)
}

func (p *persisted[T]) Decode(ctx context.Context, version int, data []byte) error {
	v, err := p.decode(ctx, version, data)
	if err == nil {
		*p.state = v
	}
	return err
}

func (p *persisted[T]) decode(ctx context.Context, version int, data []byte) (v T, err error) {
	if version > p.version {
		return v, errs.Mark(fmt.Errorf("the saved state has version %d and this program has %d: run the newer program", version, p.version), kv.ErrNewerFormat)
	}
	if version == p.version {
		if v, err = objectengine.Thaw(ctx, p.objects, p.typ, data); err != nil {
			err = fmt.Errorf("the saved state no longer fits its type: %w: restore the field, or give Persist an actors.Migrate from version %d", err, version)
		}
		return v, err
	}
	for _, m := range p.migrations {
		if m.from == version {
			if v, err = m.run(ctx, p.objects, data); err != nil {
				err = fmt.Errorf("migrating the saved state from version %d: %w", version, err)
			}
			return v, err
		}
	}
	return v, fmt.Errorf("%w: the saved state has version %d: give Persist an actors.Migrate from it", codec.ErrMismatch, version)
}
