package tasks

import (
	"github.com/troupe-go/troupe/lineage"
)

// Match these errors with errors.Is.
var (
	// ErrNodeLost means that the task lost its node more often than Retries allows.
	ErrNodeLost = lineage.ErrNodeLost
	// ErrInputFailed means that a ref in the argument failed. The error wraps the
	// first failure of the chain.
	ErrInputFailed = lineage.ErrInputFailed
	// ErrWrongCount means that a Split yielded more or fewer results than asked.
	ErrWrongCount = lineage.ErrWrongCount
	// ErrDiverged means that a rerun differed from a result that had been read.
	ErrDiverged = lineage.ErrDiverged
)

// Error names the task that failed and its node. Every failure of a task holds
// one, beside its cause: find it with errors.As.
type Error = lineage.Error
