package codec

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func bench[T any](b *testing.B, name string, v T) {
	c, data := must[T](b), encode(b, v)
	b.Run(name+"/append", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			data, _ = c.Append(data[:0], v, nil)
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := c.Decode(data, Options{}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	type order struct {
		ID, Count  int64
		Price      float64
		User, Note string
		Paid       bool
	}
	words := map[string]int{}
	for i := range 1000 {
		words["w"+strconv.Itoa(i)] = i
	}
	bench(b, "int", 12345)
	bench(b, "field", struct{ N int }{12345})
	bench(b, "200B", order{1 << 40, 3, 9.5, "someone", strings.Repeat("x", 140), true})
	bench(b, "bytes64K", make([]byte, 64<<10))
	bench(b, "floats64K", make([]float64, 8<<10))
	bench(b, "map1000", words)
	bench(b, "strings1000", slices.Collect(maps.Keys(words)))
	bench(b, "structs1000", slices.Repeat([]order{{1 << 40, 3, 9.5, "someone", strings.Repeat("x", 40), true}}, 1000))
}

func BenchmarkFor(b *testing.B) {
	for b.Loop() {
		_, _ = For[Base]()
	}
}
