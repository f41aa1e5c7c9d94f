package agent

import "github.com/troupe-go/troupe/internal/errs"

// Match these errors with errors.Is.
var (
	// ErrNotReady means that agents or scripts are missing, and nothing was run.
	ErrNotReady = errs.Define("agent.NotReady", "nothing was run")
	// ErrBusy means that another run has a host, and Options.NoWait is set.
	ErrBusy = errs.Define("agent.Busy", "another run is in the way")
	// ErrFailed means that a command succeeded on too few of its hosts.
	ErrFailed = errs.Define("agent.Failed", "the run failed")
	// ErrAborted means that the run was ended by its context or by Abort.
	ErrAborted = errs.Define("agent.Aborted", "the run was aborted")
	// ErrNoRun means that there is no such run to resume or abort.
	ErrNoRun = errs.Define("agent.NoRun", "no such run")
)
