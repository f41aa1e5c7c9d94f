// Bench measures Troupe and, with -peers, compares it with other frameworks.
//
//	go run ./bench [-json] [-peers] [-all] [-scale N] [-runs N] [-time 1s] [-cpuprofile PREFIX] [ROW ...]
//
// Ray's rows need Linux, root, and RAY_ENV set to a conda environment. Without
// one, -peers says how to make it and runs those rows alone.
package main

import (
	"github.com/troupe-go/troupe/bench/compare"
	"github.com/troupe-go/troupe/bench/rows"
)

func main() { compare.Main(rows.Suite(), rows.Targets) }
