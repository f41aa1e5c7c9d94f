// Package store keeps one node's object bytes in memory and in spill files. It knows nothing of
// other nodes or of who holds a value. Everything is safe for concurrent use.
//
// One mutex guards all state and is never held across I/O or a callback. Callers restore and read
// on their own goroutines. The rest run only while they have work: writers (spill.go), a janitor
// (janitor.go), one for each callback, and the sweep that Open starts. Store.unlock starts them.
package store

import (
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/errs"
)

// ChunkSize is the unit in which spilled bytes are checked and remote readers are served.
const ChunkSize = 256 << 10

// The ways in which a store fails.
var (
	ErrDiskFull   = errs.Define("objects.DiskFull", "spill disk is full")
	ErrUnwritable = errs.Define("objects.Unwritable", "spill directory cannot be written")
	ErrDamaged    = errs.Define("objects.Damaged", "spill file is damaged")
	ErrGone       = errs.Define("objects.Gone", "value was evicted or freed")
	ErrClosed     = errs.Define("objects.StoreClosed", "object store is closed")
)

// Config sets up a Store. The zero value works.
type Config struct {
	// Memory bounds the bytes in memory. Zero is 30% of what the machine or its cgroup allows.
	Memory int64
	// Dir is where spill files go. Empty is a per-user directory on a real disk.
	Dir string
	Log zerolog.Logger
	// Pressure is called when spilling or eviction starts, at most once a second.
	Pressure func()
	// Evicted is told of each copy that was dropped to make room.
	// Both callbacks run on goroutines of their own, with no lock held, and may outlast Close.
	Evicted func(b *Blob)
}

// Stats describes a Store at one moment.
type Stats struct {
	Blobs   int
	Memory  int64 // held by blobs and drafts
	Cached  int64 // free, and kept warm within Limit for the next value
	Limit   int64
	Spilled int64 // bytes of live blobs that are in files
	Disk    int64 // bytes in files
	Files   int

	Spills, Restores, Evictions int64 // blobs, since Open
}

// Store holds blobs within a memory limit.
type Store struct {
	cfg   Config
	disk  disk
	work  sync.WaitGroup // the goroutines that touch the disk
	once  sync.Once
	route route

	mu     sync.Mutex
	closed bool
	stats  Stats
	arena  arena
	charge int64

	// A blob that is in memory, unpinned and not being written is in exactly one of these.
	copies, clean, dirty lru
	clock                uint64

	waiters   []*waiter
	wanted    int64 // by waiters
	writing   int64 // memory that writers are about to free
	writers   int
	draining  bool  // between passing the high mark and reaching the low one
	broken    error // why the last spill failed, until it is time to try again
	restoring map[*Blob]chan struct{}

	chores            []*segment
	evicted           []*Blob
	tidying, telling  bool
	pressing          bool
	pressed, reported time.Time
	timer             *time.Timer // nil unless a tick is due
}

// Open returns an empty store, and sweeps away the files of dead processes in the background.
func Open(cfg Config) (*Store, error) {
	if cfg.Memory < 0 {
		return nil, fmt.Errorf("ObjectMemory is %d: give a number of bytes, or 0 for the default", cfg.Memory)
	}
	if cfg.Memory == 0 {
		cfg.Memory = DefaultMemory()
	}
	dir, err := newDirectory(cfg.Dir)
	if err != nil {
		return nil, err
	}
	s := newStore(cfg, dir)
	s.work.Go(func() { dir.sweep(cfg.Log) })
	return s, nil
}

func newStore(cfg Config, d disk) *Store {
	return &Store{cfg: cfg, disk: d, arena: newArena(cfg.Memory), restoring: map[*Blob]chan struct{}{}}
}

// Close removes the store's files and releases its memory; what is pinned goes at its last Unpin.
func (s *Store) Close() {
	s.once.Do(func() {
		s.mu.Lock()
		s.closed = true
		s.arena.close()
		for len(s.waiters) > 0 {
			s.answer(nil, ErrClosed)
		}
		for _, l := range []*lru{&s.copies, &s.clean, &s.dirty} {
			for l.oldest != nil {
				s.drop(l.oldest.blob)
			}
		}
		if s.timer != nil {
			s.timer.Stop()
		}
		s.unlock()
		s.work.Wait()
		if err := s.disk.close(); err != nil {
			s.cfg.Log.Warn().Err(err).Msg("cannot remove the spill directory")
		}
	})
}

// Charge says how much memory the caller uses to keep track of its values. Blobs make way for it,
// and a charge that grows past what they can make up for counts as pressure.
func (s *Store) Charge(bytes int64) {
	s.mu.Lock()
	defer s.unlock()
	if bytes > s.charge && bytes > s.cfg.Memory/2 {
		s.press()
	}
	s.charge = bytes
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.stats
	st.Memory, st.Cached, st.Limit = s.arena.live, s.arena.cached, s.cfg.Memory
	if s.closed {
		st.Blobs, st.Spilled, st.Disk, st.Files = 0, 0, 0, 0
	}
	return st
}

// unlock ends a change of state: it starts whatever the change calls for, and then unmaps, outside
// the lock, the memory that was given up.
func (s *Store) unlock() {
	if !s.closed {
		s.balance()
		s.schedule()
	}
	trash := s.arena.trash
	s.arena.trash = nil
	s.mu.Unlock()
	for _, mem := range trash {
		unmap(mem)
	}
}
