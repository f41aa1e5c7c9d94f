// Package lineage is the owner's table of submitted work: tasks, and actor calls
// made with Go. It waits for their arguments, counts their attempts, takes their
// results and streams, and runs them again when a result is lost.
//
// The object engine's lock guards everything here. Methods that say so take it;
// the rest are called with it held.
package lineage

import (
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// The errors of package tasks, where they are described.
var (
	ErrNodeLost    = errs.Define("tasks.NodeLost", "its node was lost")
	ErrInputFailed = errs.Define("tasks.InputFailed", "an input failed")
	ErrWrongCount  = errs.Define("tasks.WrongCount", "wrong number of results")
	ErrDiverged    = errs.Define("tasks.Diverged", "a rerun gave a different result")
)

// Error says which task failed. It is joined with the cause.
type Error struct {
	Task    string // the function's name
	ID      ids.ID
	Node    string // where it last ran, if anywhere
	Attempt int
}

func (e *Error) Error() string {
	if e.Node == "" {
		return fmt.Sprintf("task %q", e.Task)
	}
	return fmt.Sprintf("task %q on node %q", e.Task, e.Node)
}

func init() { errs.DefineType[*Error]("tasks.Error") }

// DefaultWindow is how far a stream's producer may run ahead of its consumer.
var DefaultWindow = credit.Limit{Count: 1024, Bytes: 64 << 20}

// Policy is what happens to work that fails, or whose result is lost.
type Policy struct {
	Retries      int // after the loss of its node
	ErrorRetries int
	RetryOn      []error // if not empty, only these errors are retried
	Backoff      time.Duration
	Timeout      time.Duration
	Rebuild      bool
	AnyRun       bool
	Window       credit.Limit
	Labels       map[string]string
}

// Spec is what work of one kind shares.
type Spec struct {
	Name string
	Policy
	// Call marks an actor's method: it waits for no argument, and its errors are
	// the same as those of a plain call.
	Call bool
}

// Runner gets work done.
type Runner interface {
	Spec() *Spec
	// Start makes an attempt at a task whose arguments are ready.
	Start(*Task)
	// Await is told of a task that waits only for the result of another.
	Await(t, producer *Task)
	// Done is told that a task's attempt is over, or is no longer wanted.
	Done(t *Task, abandoned bool)
}

// State says what a task is waiting for.
type State uint8

// The states.
const (
	Arguments State = iota
	Resources
	Running
	Blocked
	Backoff
	Finished
	Failed
)

func (s State) String() string {
	return [...]string{"arguments", "resources", "running", "blocked", "backoff", "finished", "failed"}[s]
}

// Task is one piece of submitted work. Its results have the IDs from its own on.
type Task struct {
	ID      ids.ID
	Arg     run.Value
	Runner  Runner
	Attempt int32
	State   State
	Node    ids.Node // where the present attempt was sent, or 0
	Sent    Dispatch

	table    *Table
	window   *credit.Window // that it counts against while it is active
	site     run.Site
	ran      ids.Node // where an attempt was last sent
	deadline time.Time
	timer    *time.Timer
	waiting  int32 // arguments that have not settled
	losses   int32
	errors   int32
	reruns   int32 // unlike Attempt, it leaves out those that never started
	size     int   // what the argument counts in the window
	many     *many
	failure  error // that nobody has read; while it is active, the last that was retried
	baggage  string

	active   bool // in the table: not finished, or being rebuilt
	complete bool // its refs have settled once, so any further run is a rebuild
	read     bool // someone has seen a result
	stored   bool // a result is large, and so can be lost
	digest   uint64

	live       int32 // results still in the object table, and an open stream
	dependents int32 // pinned tasks that would need a result to rerun
	pin        *pin
	dropped    error // why it cannot be rerun

	group      *group
	prev, next *Task // in its group, or else among the pinned
}

// Dispatch is the runner's note on a task.
type Dispatch struct {
	Receipt  objects.Receipt
	Follower *Task  // takes this task's result, and can be sent along behind it
	Queued   uint64 // the runner's queue that it waits in
	Queue    uint64 // the one that it was sent from
	At       time.Duration
	Weight   float64
	Piped    bool // it was sent behind its producer, and is waiting there
	Blocked  bool
	Lingered bool // its worker had time to report on it
	Parked   bool // it waits at its worker for what that worker's CPUs will not free
}

// many is what a Split or a stream has besides.
type many struct {
	want   int              // of a Split; 0 in a stream
	count  int              // items of the present attempt
	digest uint64           // of those
	stash  []objects.Staged // a Split's, until it is known to have the right count
	stream *Stream

	owedCount, owedBytes int // consumed, and not yet credited
}

// Single reports whether the task has exactly one result.
func (t *Task) Single() bool { return t.many == nil }

// Waiting reports whether some of its arguments have not settled.
func (t *Task) Waiting() bool { return t.waiting > 0 }

// Active reports whether the task is unfinished, or being rebuilt.
func (t *Task) Active() bool { return t.active }

// Lost reports whether an attempt has gone with its node.
func (t *Task) Lost() bool { return t.losses > 0 }

// Remaking reports whether running the task again would replace a large result,
// which other tasks may have started with and be blocked on.
func (t *Task) Remaking() bool { return t.stored }

// Blame implements objects.Producer. It joins an Error to cause.
func (t *Task) Blame(cause error) error {
	spec := t.Runner.Spec()
	if spec.Call {
		return cause
	}
	return fmt.Errorf("%w: %w", &Error{Task: spec.Name, ID: t.ID, Node: t.table.nodeName(t.ran), Attempt: int(t.reruns) + 1}, cause)
}

func (t *Task) results() int {
	if t.many == nil {
		return 1
	}
	return t.many.want
}

func resultID(task ids.ID, i int) ids.ID { return ids.ID{Node: task.Node, Seq: task.Seq + uint64(i)} }

// list is a doubly linked list through the tasks themselves.
type list struct{ first, last *Task }

func (l *list) push(t *Task) {
	if t.prev, t.next = l.last, nil; l.last == nil {
		l.first = t
	} else {
		l.last.next = t
	}
	l.last = t
}

func (l *list) remove(t *Task) {
	if t.prev == nil {
		l.first = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.last = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil
}
