// Package engine runs actors with their types erased. Programs use package
// actors; only Troupe's own packages use this one.
//
// A message to an actor on this node goes straight into its mailbox. Any other
// goes through the node's one route to that actor, which keeps it, in order,
// until the host says that it has run, and sends it over a channel on a link.
package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/lineage"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// The errors of package actors, where they are described.
var (
	ErrNotFound      = errs.Define("actors.NotFound", "no such actor")
	ErrNameTaken     = errs.Define("actors.NameTaken", "name is taken")
	ErrDied          = errs.Define("actors.Died", "actor died")
	ErrCycle         = errs.Define("actors.Cycle", "cycle of calls")
	ErrUnknownMethod = errs.Define("actors.UnknownMethod", "unknown method")
	ErrWrongType     = errs.Define("actors.WrongType", "actor is of another type")
	ErrStopped       = errs.Define("actors.Stopped", "it was stopped")
	ErrKilled        = errs.Define("actors.Killed", "it was killed")
)

// DefaultMailbox is what one node may have waiting for one actor.
var DefaultMailbox = credit.Limit{Count: 16384, Bytes: 32 << 20}

// MaxName is the length of the longest name or key of an actor.
const MaxName = 1024

// Options are the settings of a type, which a spawn may override. They travel
// with a remote spawn, and are stored in a spec.
type Options struct {
	Name        string
	Named       bool
	Where       place.Where
	Mailbox     credit.Limit
	Concurrent  int
	DropUnknown bool
	Supervision Supervision
	Idle        time.Duration
	Child       bool
	Owner       ids.ID
	Keyed       bool

	// Of a method.
	Rebuild, AnyRun bool
	Window          credit.Limit
	Labels          map[string]string
}

// ForActor reports whether any option is set that a method cannot take.
func (o *Options) ForActor() bool {
	return o.Named || !o.Where.Anywhere() || o.Mailbox != (credit.Limit{}) ||
		o.Supervision != (Supervision{}) || o.Idle != 0 || o.Child
}

// Constructor makes an actor's state.
type Constructor func(ctx context.Context, e *objects.Engine, arg run.Value, opt codec.Options) (state any, err error)

// Type is a kind of actor.
type Type struct {
	Name               string
	Options            Options
	Code               defs.Slot[Constructor]
	building, resuming throttle.Line // constructors, and turns that have waited
	methods            defs.Table[Method]
	fits               func(arg []byte, opt codec.Options) error
}

var types defs.Table[Type]

// Declare enters a type in the process's table. fits checks an encoded argument of
// its constructor.
func Declare(name string, opts Options, fits func([]byte, codec.Options) error) *Type {
	t := &Type{Name: name, Options: opts, fits: fits}
	types.Add("an actor type", name, t)
	return t
}

// Hosted returns the names of the types that a node has code for.
func Hosted(served defs.Served) []string {
	return types.Names(func(t *Type) bool { return t.Code.On(served) != nil })
}

// Method is one operation of a type.
type Method struct {
	Name       string
	Shape      Shape
	Concurrent int
	Spec       *lineage.Spec // for Go and Stream
	// Invoke decodes the argument, runs the user's code and packs the result.
	Invoke func(ctx context.Context, state any, arg run.Value, io *IO) (run.Value, error)

	// CallJSON is nil for a stream.
	CallJSON func(ctx context.Context, h *Handle, arg []byte) ([]byte, error)

	line       throttle.Line
	typ        *Type // nil for the engine's own
	background bool  // its turns do not keep the actor from being idle

	// system, if set, is the engine's own work, which takes its turn in the
	// mailbox in place of Invoke.
	system func(*actor, *message)
}

// Add enters a method in the type's table.
func (t *Type) Add(m *Method) {
	m.typ = t
	t.methods.Add(fmt.Sprintf("a method of %q", t.Name), m.Name, m)
}

// IO tells Invoke how to read its argument and write its result.
type IO struct {
	Interceptors *intercept.Chain // nil if there are none
	Decode       codec.Options
	Objects      *objects.Engine
	Ticket       *lineage.Ticket // if the result is to be an object
	Wanted       bool            // someone awaits the result
	Local        bool            // on this node
	Scratch      []byte          // for a result that is copied at once
	Refused      bool            // set by Invoke if the user's code did not run
}
