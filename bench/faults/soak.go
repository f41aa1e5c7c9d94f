//go:build unix

package main

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

const (
	minSoak = 2 * time.Minute
	// mayGrow is by how much of its second quarter a level may end higher, besides its slack.
	mayGrow = 0.2
)

// trend is one level, sampled through a soak.
type trend struct {
	name    string
	slack   int // what it swings by in any case
	samples []int
}

// quarters returns the median of each quarter of the soak.
func (t *trend) quarters() (q [4]int) {
	for i := range q {
		if part := slices.Sorted(slices.Values(t.samples[i*len(t.samples)/4 : (i+1)*len(t.samples)/4])); len(part) > 0 {
			q[i] = part[len(part)/2]
		}
	}
	return q
}

// flat leaves out the first quarter, in which bounded logs and caches fill.
func (t *trend) flat() bool {
	q := t.quarters()
	return q[3] <= q[1]+int(mayGrow*float64(q[1]))+t.slack
}

// watchTrends samples the nodes that are spared, and the store, for as long as faults go on.
func (c *campaign) watchTrends() (trends []*trend) {
	sample := func(name string, slack, value int) {
		i := slices.IndexFunc(trends, func(t *trend) bool { return t.name == name })
		if i < 0 {
			i, trends = len(trends), append(trends, &trend{name: name, slack: slack})
		}
		trends[i].samples = append(trends[i].samples, value)
	}
	for ; c.elapsed() < c.duration && c.ctx.Err() == nil; c.sleep(time.Second) {
		for _, m := range c.nodes[:lasting] {
			if s := m.status(); s != nil {
				sample(m.Name+" live heap, KiB", 1<<10, s.Heap>>10)
				sample(m.Name+" goroutines", 10, s.Goroutines)
				sample(m.Name+" file descriptors", 4, s.Files)
			}
		}
		if r := c.gauge.read(c.ctx); r.whole {
			bytes := 0
			for _, name := range slices.Sorted(maps.Keys(r.streams)) {
				sample("store messages: "+name, 10, int(r.streams[name].Msgs))
				bytes += int(r.streams[name].Bytes)
			}
			sample("store data, KiB", 512, bytes>>10)
		}
		sample("store files, KiB", 16<<10, size(filepath.Join(c.dir, "data"))>>10)
	}
	for _, t := range trends {
		if !t.flat() {
			c.journal.violation(fmt.Sprintf("%s grew: by quarters, %v", t.name, t.quarters()))
		}
	}
	return trends
}

func size(dir string) (bytes int) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += int(info.Size())
			}
		}
		return nil // files come and go meanwhile
	})
	return bytes
}
