package objects

import (
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/objects/store"
)

// Match these errors with errors.Is.
var (
	// ErrOwnerDied means that the node that made the ref crashed, and this node
	// has no copy of the value.
	ErrOwnerDied = engine.ErrOwnerDied
	// ErrLost means that no copy of the value can be had, and that it cannot be
	// rebuilt. The error says why.
	ErrLost = engine.ErrLost
	// ErrReleased means that the ref was used after its hold had ended.
	ErrReleased = engine.ErrReleased
	// ErrZeroRef means that a zero Ref was used.
	ErrZeroRef = engine.ErrZeroRef
	// ErrOtherCluster means that a ref was sent through a node of another cluster.
	ErrOtherCluster = engine.ErrOtherCluster
	// ErrNotDurableRef means that only a Durable ref would do.
	ErrNotDurableRef = engine.ErrNotDurableRef
	// ErrWaitCount means that Wait was asked for more refs than it was given.
	ErrWaitCount = errs.Define("objects.WaitCount", "cannot wait for that many refs")
	// ErrDiskFull means that a value fits neither in memory nor on disk.
	ErrDiskFull = store.ErrDiskFull
	// ErrSpillDir means that the spill directory cannot be written.
	ErrSpillDir = store.ErrUnwritable
	// ErrDamaged means that a spill file was missing, cut short or altered.
	ErrDamaged = store.ErrDamaged
)
