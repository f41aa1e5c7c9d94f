package errs

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/codec"
)

// Limits on one error.
const (
	maxText    = 1 << 20 // bytes of text
	maxFields  = 1 << 20 // bytes of fields, over all types
	maxMatches = 1024    // sentinels, and separately types
	maxVisits  = 1 << 17 // errors in the tree; this also ends a cycle
)

// record is an error on the wire.
type record struct {
	Text  string   `msgpack:"text"`
	Self  string   `msgpack:"self,omitempty"` // the sentinel or the type that the error itself is
	Is    []string `msgpack:"is,omitempty"`
	Types []typed  `msgpack:"as,omitempty"`
}

type typed struct {
	Name   string `msgpack:"name"`
	Fields []byte `msgpack:"fields"`
}

var records = func() *codec.Codec[record] {
	c, err := codec.For[record]()
	if err != nil {
		panic(err)
	}
	return c
}()

// Append appends the wire form of err to dst. Text past 1 MiB is cut, and a defined type whose
// fields cannot be encoded within another 1 MiB is left out.
func Append(dst []byte, err error) []byte {
	// Strings and bytes within the limits above always encode.
	dst, _ = records.Append(dst, describe(err), nil)
	return dst
}

// Decode returns the error in data, or one that matches [codec.ErrDamaged]. It never returns nil,
// and the result does not point into data.
func Decode(data []byte) error {
	r, err := records.Decode(data, codec.Options{DropUnknown: true})
	if err == nil && max(len(r.Is), len(r.Types)) > maxMatches {
		err = codec.ErrTooLarge
	}
	if err != nil {
		return Mark(fmt.Errorf("the peer's error could not be read: %w", err), codec.ErrDamaged)
	}
	return r.rebuild()
}

// Copy returns what a caller on another node would see of err, or nil for nil.
func Copy(err error) error {
	if err == nil {
		return nil
	}
	return describe(err).rebuild()
}

// Mark returns an error with err's text that matches err and each of also. It returns nil for nil.
func Mark(err error, also ...error) error {
	if err == nil {
		return nil
	}
	return &composite{text: textOf(err), parts: append([]error{err}, also...)}
}

// composite is a text that matches several errors. It has Is and As in place of Unwrap, so that
// whoever examines it is shielded from panics in the methods of its parts.
type composite struct {
	text  string
	parts []error
	from  *record // if it came from the wire; this holds the names that are unknown here
}

func (c *composite) Error() string { return c.text }

func (c *composite) Is(target error) bool {
	return c.some(func(part error) bool { return errors.Is(part, target) })
}

func (c *composite) As(target any) bool {
	return c.some(func(part error) bool { return errors.As(part, target) })
}

func (c *composite) some(match func(error) bool) bool {
	return slices.ContainsFunc(c.parts, func(part error) (ok bool) {
		try(func() { ok = match(part) })
		return ok
	})
}

func (r record) rebuild() error {
	self := lookup(r.Self)
	if self.sentinel != nil {
		return self.sentinel
	}
	if self.typ != nil && len(r.Is) == 0 && len(r.Types) == 1 && r.Types[0].Name == r.Self {
		if e, unfit := self.typ.decode(r.Types[0].Fields); unfit == nil && isLeaf(e) && textOf(e) == r.Text {
			return e
		}
	}
	c := &composite{text: r.Text, from: &r}
	for _, t := range r.Types {
		if typ := lookup(t.Name).typ; typ != nil {
			if e, unfit := typ.decode(t.Fields); unfit == nil {
				c.parts = append(c.parts, e)
			} else {
				c.explain(t.Name, unfit)
			}
		}
	}
	for _, name := range r.Is {
		if s := lookup(name).sentinel; s != nil {
			c.parts = append(c.parts, s)
		}
	}
	return c
}

// explain says why c does not match a type that its sender's version of it did.
func (c *composite) explain(name string, unfit error) {
	note := fmt.Sprintf(" (error type %q cannot be read here: %v)", name, unfit)
	if !strings.Contains(c.text, note) && len(c.text)+len(note) <= maxText { // it may have come through here before
		c.text += note
	}
	c.parts = append(c.parts, codec.ErrMismatch)
}

// isLeaf reports whether errors.Is and errors.As would run none of err's code.
func isLeaf(err error) bool {
	switch err.(type) { //nolint:errorlint // only err's own methods matter
	case interface{ Unwrap() error }, interface{ Unwrap() []error }, interface{ Is(error) bool }, interface{ As(any) bool }:
		return false
	}
	return true
}

// describer gathers a record from the tree of an error.
type describer struct {
	record
	sentinels []sentinel
	types     []*errorType
	fields    int // bytes so far
}

func describe(err error) record {
	d := describer{record: record{Text: textOf(err)}}
	d.sentinels, d.types = snapshot()
	d.Self = d.nameOf(err)
	// Depth first, in the order of errors.As, so that the same value of each type is found.
	stack := [][]error{{err}}
	for visits := 0; len(stack) > 0 && visits < maxVisits; {
		top := &stack[len(stack)-1]
		if len(*top) == 0 {
			stack = stack[:len(stack)-1]
			continue
		}
		next := (*top)[0]
		*top = (*top)[1:]
		visits++
		if children := d.visit(next); len(children) > 0 {
			stack = append(stack, children)
		}
	}
	return d.record
}

//nolint:errorlint // this asks what err is, not what it wraps
func (d *describer) nameOf(err error) string {
	for _, s := range d.sentinels {
		if s.err == err {
			return s.name
		}
	}
	if c, ok := err.(*composite); ok && c.from != nil && len(c.from.Self) <= maxName {
		return c.from.Self
	}
	for _, t := range d.types {
		if t.typ == reflect.TypeOf(err) {
			return t.name
		}
	}
	return ""
}

// visit records what err itself matches, and returns the errors that it wraps.
//
//nolint:errorlint // this is the walk that errors.Is and errors.As make, for all targets at once
func (d *describer) visit(err error) (children []error) {
	c, ours := err.(*composite)
	is, hasIs := err.(interface{ Is(error) bool })
	for _, s := range d.sentinels {
		match := s.err == err
		if !match && hasIs && !ours {
			try(func() { match = is.Is(s.err) })
		}
		if match {
			d.addSentinel(s.name)
		}
	}
	if ours {
		if c.from != nil {
			d.merge(c.from)
		}
		return c.parts
	}
	for _, t := range d.types {
		if !d.hasType(t.name) {
			try(func() {
				if fields, ok := t.encode(err); ok {
					d.addType(typed{t.name, fields})
				}
			})
		}
	}
	try(func() {
		switch wrapper := err.(type) {
		case interface{ Unwrap() error }:
			children = []error{wrapper.Unwrap()}
		case interface{ Unwrap() []error }:
			children = wrapper.Unwrap()
		}
	})
	return children
}

func (d *describer) merge(r *record) {
	for _, name := range r.Is {
		d.addSentinel(name)
	}
	for _, t := range r.Types {
		d.addType(t)
	}
}

func (d *describer) addSentinel(name string) {
	if len(d.Is) < maxMatches && len(name) <= maxName && !slices.Contains(d.Is, name) {
		d.Is = append(d.Is, name)
	}
}

func (d *describer) hasType(name string) bool {
	return slices.ContainsFunc(d.Types, func(t typed) bool { return t.Name == name })
}

func (d *describer) addType(t typed) {
	if len(d.Types) < maxMatches && len(t.Name) <= maxName && d.fields+len(t.Fields) <= maxFields && !d.hasType(t.Name) {
		d.Types = append(d.Types, t)
		d.fields += len(t.Fields)
	}
}
