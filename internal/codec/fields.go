package codec

import (
	"encoding/binary"
	"reflect"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// field is one entry in the map that a struct travels as.
type field struct {
	plan      *plan
	offset    uintptr
	name      string // on the wire
	key       string // name, encoded
	short     shortKey
	aliases   []string // other names that are accepted
	step      string   // in an error's path
	omitEmpty bool
	lazy      bool
	inline    bool // an embedded struct, whose fields join its parent's if their names are free
}

// maxOmitted is the largest field that omitempty leaves out. Leaving out larger ones would let a
// few honest bytes stand for much memory, and so loosen the bound on damaged ones.
const maxOmitted = 64

// fieldsOf lists the fields that the struct pl sends, and works out which traits it inherits.
func (c *compiler) fieldsOf(pl *plan, path string) ([]field, error) {
	var declared []field
	pl.plain = true
	for sf := range pl.typ.Fields() {
		tag, hidden := sf.Tag.Get("msgpack"), !sf.IsExported() && !sf.Anonymous
		if tag == "-" || sf.Name == "_" || hidden && sf.Type.Size() == 0 {
			pl.plain = pl.plain && sf.Type.Size() == 0
			continue
		}
		at := path + "." + sf.Name
		if hidden {
			return nil, refuse(at, "the field is unexported and would be lost; export it, tag it `msgpack:\"-\"`, or give %v its own MarshalBinary and UnmarshalBinary%s", pl.typ, embeddingHint(pl.typ))
		}
		inner, err := c.now(sf.Type, at)
		if err != nil {
			return nil, err
		}
		f := parseField(sf, tag, inner)
		if len(f.name) > maxName {
			return nil, refuse(at, "its name is longer than %d bytes; give it a shorter one in a msgpack tag", maxName)
		}
		declared = append(declared, f)
		pl.plain = pl.plain && inner.plain
		pl.exposed = pl.exposed || inner.exposed
		pl.identity = pl.identity || inner.identity
	}
	return flatten(declared, path)
}

func embeddingHint(t reflect.Type) string {
	if embeds(t, reflect.TypeFor[binaryCoder]()) {
		return " (which count only if no embedded field has them too)"
	}
	return ""
}

func parseField(sf reflect.StructField, tag string, inner *plan) field {
	name, rest, _ := strings.Cut(tag, ",")
	options := strings.Split(rest, ",")
	f := field{
		plan: inner, offset: sf.Offset, name: name, step: "." + sf.Name,
		omitEmpty: slices.Contains(options, "omitempty") && sf.Type.Size() <= maxOmitted,
		lazy:      slices.Contains(strings.Split(sf.Tag.Get("troupe"), ","), "lazy"),
		inline:    sf.Anonymous && inner.fields != nil && name == "" && !slices.Contains(options, "noinline"),
	}
	if name == "" {
		f.name = sf.Name
	}
	for _, option := range options {
		if alias, ok := strings.CutPrefix(option, "alias:"); ok {
			f.aliases = append(f.aliases, alias)
		}
	}
	key := []byte{msgpcode.Str8, byte(len(f.name))}
	if len(f.name) < 32 {
		key = []byte{msgpcode.FixedStrLow | byte(len(f.name))}
	}
	f.key = string(key) + f.name
	f.short = newShortKey(f.key)
	return f
}

// shortKey is a key that fits in two words, which are moved and compared without a call.
type shortKey struct{ low, high, lowMask, highMask uint64 }

const maxShortKey = 16

func newShortKey(key string) shortKey {
	var text, mask [maxShortKey]byte
	for i := range copy(text[:], key) {
		mask[i] = 0xff
	}
	word := binary.LittleEndian.Uint64
	return shortKey{word(text[:]), word(text[8:]), word(mask[:]), word(mask[8:])}
}

// appendKey may also write to the spare capacity just after the key.
func (f *field) appendKey(b []byte) []byte {
	at := len(b)
	if len(f.key) > maxShortKey || cap(b)-at < maxShortKey {
		return append(b, f.key...)
	}
	room := b[at : at+maxShortKey]
	binary.LittleEndian.PutUint64(room, f.short.low)
	binary.LittleEndian.PutUint64(room[8:], f.short.high)
	return b[:at+len(f.key)]
}

// startsShort reports whether data is seen to start with f's key by the short way.
func (f *field) startsShort(data []byte) bool {
	return len(data) >= maxShortKey && len(f.key) <= maxShortKey &&
		binary.LittleEndian.Uint64(data)&f.short.lowMask == f.short.low &&
		binary.LittleEndian.Uint64(data[8:])&f.short.highMask == f.short.high
}

// flatten replaces each embedded struct by its fields. One with a name that is taken stays whole.
func flatten(declared []field, path string) ([]field, error) {
	taken := map[string]bool{}
	for _, f := range declared {
		if !f.inline {
			taken[f.name] = true
		}
	}
	fields := []field{}
	for _, f := range declared {
		if !f.inline || slices.ContainsFunc(f.plan.fields, func(g field) bool { return taken[g.name] }) {
			taken[f.name] = true
			fields = append(fields, f)
			continue
		}
		for _, g := range f.plan.fields {
			taken[g.name] = true
			g.offset += f.offset
			g.lazy = g.lazy || f.lazy
			fields = append(fields, g)
		}
	}
	clear(taken)
	for _, f := range fields {
		for _, name := range append([]string{f.name}, f.aliases...) {
			if taken[name] {
				return nil, refuse(path+f.step, "another field is also sent as %q; rename one in a msgpack tag", name)
			}
			taken[name] = true
		}
	}
	return fields, nil
}
