package registry

// Any goroutine reads the cache without a lock. Changes take cache.mu.

import (
	"sync"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/kv"
)

const (
	maxCachedNames = 1 << 17
	maxCachedBytes = 64 << 20
)

type cache struct {
	byName sync.Map // string to *Entry

	mu    sync.Mutex
	byKey map[string]*Entry
	bytes int
	fills map[string]*fill
	gaps  uint64 // how often announcements may have been lost
}

// A fill collects the changes to a key while it is being read or written, so
// that an answer which a change has overtaken is not cached.
type fill struct {
	users  int
	newest uint64
}

// Cached returns a name's entry without I/O, if it is known. The caller must
// not change it. It may be out of date by the time an announcement takes.
func (r *Registry) Cached(name string) (*Entry, bool) {
	stored, _ := r.cache.byName.Load(name)
	e, ok := stored.(*Entry)
	return e, ok
}

// fillCache runs ask, and keeps what it returns as the entry under key.
func (r *Registry) fillCache(key string, quiet bool, ask func() (Entry, error)) (Entry, error) {
	if quiet {
		return ask()
	}
	c := &r.cache
	c.mu.Lock()
	if c.fills == nil {
		c.fills, c.byKey = map[string]*fill{}, map[string]*Entry{}
	}
	f, before, gaps := c.fills[key], c.byKey[key], c.gaps
	if f == nil {
		f = &fill{}
		c.fills[key] = f
	}
	f.users++
	c.mu.Unlock()

	watched := r.watchName(key)
	e, err := ask()

	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users == 0 {
		delete(c.fills, key)
	}
	if err == nil && watched && e.Epoch >= f.newest && gaps == c.gaps && !r.Dead(e.Node) && e.Epoch != 0 {
		f.newest = e.Epoch
		c.put(key, e)
	} else if c.byKey[key] == before && (err == nil || isFree(err)) {
		c.drop(key)
	}
	return e, err
}

// uses reports whether a key is cached, or may be about to be.
func (c *cache) uses(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byKey[key] != nil || c.fills[key] != nil
}

func (c *cache) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.byKey)
}

func cost(e *Entry) int { return len(e.Name) + len(e.Type) + len(e.Spec) }

// put and drop need c.mu.
func (c *cache) put(key string, e Entry) {
	if old := c.byKey[key]; old != nil {
		c.bytes -= cost(old)
	}
	c.byKey[key] = &e
	c.byName.Store(e.Name, &e)
	c.bytes += cost(&e)
	for victim := range c.byKey { // in no particular order
		if len(c.byKey) <= maxCachedNames && c.bytes <= maxCachedBytes {
			break
		}
		if victim != key {
			c.drop(victim)
		}
	}
}

func (c *cache) drop(key string) {
	if e := c.byKey[key]; e != nil {
		delete(c.byKey, key)
		c.byName.Delete(e.Name)
		c.bytes -= cost(e)
	}
}

// changed drops whatever is older than the item.
func (c *cache) changed(it kv.Item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.fills[it.Key]; f != nil {
		f.newest = max(f.newest, it.Revision)
	}
	if e := c.byKey[it.Key]; e != nil && e.Epoch < it.Revision {
		c.drop(it.Key)
	}
}

func (c *cache) dropNode(id ids.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, e := range c.byKey {
		if e.Node == id {
			c.drop(key)
		}
	}
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName.Clear()
	clear(c.byKey)
	c.bytes = 0
	c.gaps++
}
