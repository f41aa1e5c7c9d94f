package registry

// A node hears only of changes to the names that it uses, while those are few.
// Otherwise each claim would cost the store a message to every node.
// interest.mu is taken before cache.mu, and never by NATS's callbacks.

import "sync"

// maxWatched is how many names get a subscription each.
const maxWatched = 32

type interest struct {
	mu   sync.Mutex
	keys map[string]func() // each ends a subscription
	all  bool              // one of them is to every name
}

// watchName reports whether changes to a key will be announced from now on. The
// key must be in the cache's fills.
func (r *Registry) watchName(key string) bool {
	if !r.conn.Up() {
		return false // subscribing would wait for the reconnection, which empties the cache
	}
	in := &r.interest
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.all || in.keys[key] != nil {
		return true
	}
	if len(in.keys) == maxWatched {
		for watched, stop := range in.keys {
			if !r.cache.uses(watched) {
				stop()
				delete(in.keys, watched)
			}
		}
	}
	all := len(in.keys) == maxWatched
	if all {
		key = namePrefix + ".*" // the others stay, since announcements may be queued on them
	}
	stop, err := r.data.Watch(key, r.cache.changed)
	if err == nil {
		in.keys[key], in.all = stop, all
	}
	return err == nil
}

// narrowInterest stops hearing of every name, if few are still in use.
func (r *Registry) narrowInterest() {
	in := &r.interest
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.all || r.cache.size() > maxWatched/2 {
		return
	}
	r.cache.clear()
	for _, stop := range in.keys {
		stop()
	}
	clear(in.keys)
	in.all = false
}
