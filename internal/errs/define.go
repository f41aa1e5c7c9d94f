// Package errs carries errors between nodes, and turns panics into errors.
//
// An error travels as its text, the names of the sentinels that it matches, and the fields of the
// defined types in its chain. Definitions are process-wide. Any goroutine may add one or use them:
// readers take a snapshot of tables that are only appended to.
package errs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"reflect"
	"strconv"
	"sync"

	"github.com/troupe-go/troupe/internal/codec"
)

const maxName = 255

type sentinel struct {
	name string
	err  error
}

// errorType is a defined error type with its type parameter erased.
type errorType struct {
	name string
	// encode returns the fields of err if err itself is of the type, or its As method says so.
	encode func(err error) (fields []byte, ok bool)
	decode func(fields []byte) (decoded, unfit error)
	typ    reflect.Type
}

var defined struct {
	sync.RWMutex
	sentinels []sentinel
	types     []*errorType
	byName    map[string]definition
}

// definition is what a name stands for: one of the two, or neither if it is unknown.
type definition struct {
	sentinel error
	typ      *errorType
}

func init() {
	for _, s := range []sentinel{
		{"context.Canceled", context.Canceled},
		{"context.DeadlineExceeded", context.DeadlineExceeded},
		{"errors.ErrUnsupported", errors.ErrUnsupported},
		{"io.EOF", io.EOF},
		{"io.ErrClosedPipe", io.ErrClosedPipe},
		{"io.ErrNoProgress", io.ErrNoProgress},
		{"io.ErrShortBuffer", io.ErrShortBuffer},
		{"io.ErrShortWrite", io.ErrShortWrite},
		{"io.ErrUnexpectedEOF", io.ErrUnexpectedEOF},
		{"fs.ErrClosed", fs.ErrClosed},
		{"fs.ErrExist", fs.ErrExist},
		{"fs.ErrInvalid", fs.ErrInvalid},
		{"fs.ErrNotExist", fs.ErrNotExist},
		{"fs.ErrPermission", fs.ErrPermission},
		{"fs.SkipAll", fs.SkipAll},
		{"fs.SkipDir", fs.SkipDir},
		{"net.ErrClosed", net.ErrClosed},
		{"os.ErrDeadlineExceeded", os.ErrDeadlineExceeded},
		{"os.ErrNoDeadline", os.ErrNoDeadline},
		{"os.ErrProcessDone", os.ErrProcessDone},
		{"strconv.ErrRange", strconv.ErrRange},
		{"strconv.ErrSyntax", strconv.ErrSyntax},
		{"troupe/codec.ErrDamaged", codec.ErrDamaged},
		{"troupe/codec.ErrMismatch", codec.ErrMismatch},
		{"troupe/codec.ErrTooLarge", codec.ErrTooLarge},
		{"troupe/codec.ErrUnsendable", codec.ErrUnsendable},
	} {
		Register(s.name, s.err)
	}
	DefineType[*Panic]("troupe/errs.Panic")
}

// Define returns a new sentinel for which errors.Is holds across nodes. It panics if name is taken.
func Define(name, text string) error {
	err := errors.New(text)
	Register(name, err)
	return err
}

// Register makes errors.Is hold across nodes for an existing sentinel. It panics if name is taken.
func Register(name string, err error) {
	if err == nil || !reflect.ValueOf(err).Comparable() {
		panic(fmt.Sprintf("troupe: error %q: a sentinel must be non-nil and comparable, and this %T is not", name, err))
	}
	add(name, definition{sentinel: err})
}

// DefineType makes errors.As find an E across nodes. It panics if name is taken or E cannot be sent.
func DefineType[E error](name string) {
	c, err := codec.For[E]()
	if err == nil && c.HasRefs() {
		err = fmt.Errorf("%w: an error cannot hold a ref or a handle; use its id or its name", codec.ErrUnsendable)
	}
	if err != nil {
		panic(fmt.Errorf("troupe: error type %q: %w", name, err))
	}
	add(name, definition{typ: &errorType{
		name: name,
		typ:  reflect.TypeFor[E](),
		encode: func(err error) ([]byte, bool) {
			e, ok := err.(E) //nolint:errorlint // the caller walks the chain
			if as, has := err.(interface{ As(any) bool }); has && !ok {
				ok = as.As(&e)
			}
			if !ok || isNilPointer(e) || c.Size(e) > 8*maxFields {
				return nil, false
			}
			fields, err := c.Append(nil, e, nil)
			return fields, err == nil
		},
		decode: func(fields []byte) (decoded, unfit error) {
			e, err := c.Decode(fields, codec.Options{})
			if err == nil && isNilPointer(e) {
				err = fmt.Errorf("%w: a nil %T", codec.ErrDamaged, e)
			}
			return e, err
		},
	}})
}

func isNilPointer(err error) bool {
	v := reflect.ValueOf(err)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func add(name string, def definition) {
	if name == "" || len(name) > maxName {
		panic(fmt.Sprintf("troupe: error %q: a name must be 1 to %d bytes long", name, maxName))
	}
	defined.Lock()
	defer defined.Unlock()
	if _, taken := defined.byName[name]; taken {
		panic(fmt.Sprintf("troupe: error %q is defined twice; give each its own name", name))
	}
	if defined.byName == nil {
		defined.byName = map[string]definition{}
	}
	defined.byName[name] = def
	if def.typ != nil {
		defined.types = append(defined.types, def.typ)
	} else {
		defined.sentinels = append(defined.sentinels, sentinel{name, def.sentinel})
	}
}

func lookup(name string) definition {
	defined.RLock()
	defer defined.RUnlock()
	return defined.byName[name]
}

func snapshot() ([]sentinel, []*errorType) {
	defined.RLock()
	defer defined.RUnlock()
	return defined.sentinels, defined.types
}
