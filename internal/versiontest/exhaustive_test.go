//go:build unix && exhaustive

package versiontest

import (
	"strings"
	"time"
)

type (
	aliased struct {
		FullName string `msgpack:"FullName,alias:Name"`
	}
	nested[T any] struct {
		Teams map[string][]*T
	}
)

func nest[T any](v T) nested[T] { return nested[T]{map[string][]*T{"a": {nil, &v}}} }

func init() { changes = append(changes, moreChanges...) }

var moreChanges = []change{
	changed("field renamed", narrow{Name: "Ann"}, refused[renamed](`"Name"`)),
	changed("field renamed with an alias", narrow{Name: "Ann"}, becomes(aliased{"Ann"})),
	changed("field retyped", narrow{}, refused[retyped](".Age")),
	changed("nested field added", nest(narrow{"Ann", 7}), becomes(nest(wide{Name: "Ann", Age: 7}))),
	changed("nested field removed", nest(wide{Email: "a@b"}), refused[nested[narrow]](`.Teams[][1]`)),
	changed("map keys widened", map[int8]float32{-1: 0.5}, becomes(map[int]float64{-1: 0.5})),
	changed("map keys retyped", map[int]int{1: 1}, refused[map[string]int]("[key]")),
	changed("map to struct", map[string]int{strings.Repeat("k", 256): 1}, refused[narrow]("kkk")),
	changed("nil pointer to value", padded[*int]{}, refused[padded[int]](".V")),
	changed("time to number", padded[time.Time]{}, refused[padded[int64]](".V")),
	changed("numbers widened", run[int32](8, -5), becomes(run[int64](8, -5))),
	changed("bytes to numbers", run[uint8](8, 200), refused[[]int8]("[8]")),
	changed("many integers to floats", run[int64](many, -5), becomes(run[float64](many, -5))),
	changed("many floats to integers", run[float64](many, 1), refused[[]int64]("got a float")),
}
