package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// firstMessageWait is added to a new keyed actor's time of grace, so that a short
// IdleStop does not put it away before the message that started it arrives.
const firstMessageWait = 50 * time.Millisecond

var keyType = run.TypeOf[string]("a key")

// keyedEntry describes the actor for a key. Its ID is the same whenever and
// wherever it is active, and its name is claimed among the quiet ones.
func keyedEntry(t *Type, key string) *registry.Entry {
	name := fmt.Sprintf("%d:%s%s", len(t.Name), t.Name, key)
	return &registry.Entry{
		Name: name, Type: t.Name, Quiet: true, Mailbox: t.Options.Mailbox, Concurrent: t.Options.Concurrent,
		Actor: ids.ID{Node: ids.Node(hash(name) &^ 1), Seq: hash("+" + name + "+")},
	}
}

// shownName is the name that users know an actor by, if any.
func shownName(typ, name string, keyed bool) string {
	switch prefix := len(fmt.Sprint(len(typ))) + 1 + len(typ); {
	case keyed && len(name) >= prefix:
		return name[prefix:]
	case hidden(name):
		return ""
	}
	return name
}

// Keyed returns the handle to the actor for a key.
func (e *Engine) Keyed(t *Type, key string) *Handle { return e.handleTo(keyedEntry(t, key), true) }

type activation struct {
	Type, Key string
	Chain     []byte // that waits for the constructor
}

var activateProcedure = transport.NewProcedure[activation, registry.Entry]("actors.activate")

// activate returns where a keyed actor is, and starts it if it is nowhere.
func (e *Engine) activate(ctx context.Context, who *registry.Entry, callers *hop) (*registry.Entry, error) {
	key := shownName(who.Type, who.Name, true)
	if len(key) > MaxName {
		return nil, fmt.Errorf("an actor's key must have at most %d bytes, not %d", MaxName, len(key))
	}
	var o Options
	if t := types.Get([]byte(who.Type)); t != nil {
		o = t.Options
	}
	return e.ask(ctx, who.Type, who.Name, o.Where, nil, func(node ids.Node) (registry.Entry, error) {
		return activateProcedure.Call(ctx, e.cfg.Endpoint, node, activation{who.Type, key, appendChain(nil, callers)})
	})
}

func (e *Engine) serveActivate(ctx context.Context, _ ids.Node, r activation) (registry.Entry, error) {
	t := types.Get([]byte(r.Type))
	if t == nil {
		return registry.Entry{}, e.noCode(r.Type)
	}
	who := keyedEntry(t, r.Key)
	return e.once(ctx, who.Actor, func() (registry.Entry, error) {
		o := t.Options
		o.Name, o.Named, o.Keyed, o.Child = who.Name, true, true, false
		arg, _, _ := keyType.Pack(r.Key, false, nil, nil) // a string always packs
		h, err := e.spawnHere(e.ctx, Spawning{Type: t, Options: &o, Arg: arg, Reuse: true, id: who.Actor}, parseChain(r.Chain))
		if err != nil {
			return registry.Entry{}, err
		}
		return *h.identity(), nil
	})
}

var (
	errIdle    = fmt.Errorf("%w, after it had been idle", ErrStopped)
	idleMethod = &Method{Name: "IdleStop"}
)

func init() { idleMethod.system = (*actor).stopIfIdle }

// touch notes the end of a turn in an actor that stops when idle.
func (a *actor) touch() { a.more().active.Store(int64(time.Since(a.kind.engine.born))) }

func (a *actor) idleIn() time.Duration {
	return a.kind.Idle - time.Since(a.kind.engine.born) + time.Duration(a.more().active.Load())
}

// watchIdle looks at the actor again when it would next have been idle for long enough.
func (a *actor) watchIdle(after time.Duration) {
	x := a.more()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cause != nil {
		return
	}
	x.idle = time.AfterFunc(after, func() {
		if left := a.idleIn(); left > 0 {
			a.watchIdle(left)
		} else if x.overlapping.Load() > 0 {
			a.watchIdle(a.kind.Idle)
		} else {
			a.push(message{method: idleMethod})
		}
	})
}

func (a *actor) stopIfIdle(m *message) {
	switch left := a.idleIn(); {
	case a.is(dead):
	case left > 0:
		a.watchIdle(left)
	case !a.box.CloseAfter(m):
		a.watchIdle(a.kind.Idle)
	default:
		cause := errIdle
		if a.kind.Keyed {
			cause = errs.Mark(errIdle, errMoved)
		}
		a.stop(&message{arg: run.Value{Box: cause}})
		a.kind.engine.cfg.Log.Debug().Str("actor", a.label()).Msg("stopped an idle actor")
	}
}
