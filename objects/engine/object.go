package engine

import (
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/objects/store"
)

// Producer is the work that makes an owned object. It is called under the lock.
type Producer interface {
	// Rebuildable returns nil if Rebuild can be called, or why not.
	Rebuildable() error
	// Rebuild must settle the object again.
	Rebuild(*Object)
	Cancel()
	// Blame adds the work's name to the cause of an object's failure.
	Blame(cause error) error
	// Freed is told of an object's end, and whether anyone read it.
	Freed(o *Object, read bool)
	// Unread is told that the node closes with a failure that nobody read.
	Unread()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Promise adds a pending object that this node owns, with one hold. Hold the lock.
func (e *Engine) Promise(id ids.ID, p Producer, site run.Site) *Object {
	o := e.table.Own(id)
	if o.Value.engine, o.Value.site = e, e.sites.number(site); p != nil {
		o.Value.work = &work{producer: p}
	}
	return o
}

// Revive is like Promise, for an object that was freed and is needed again. It
// is rebuilt when someone wants it. Hold the lock.
func (e *Engine) Revive(id ids.ID, p Producer, site run.Site) *Object {
	o := e.Promise(id, p, site)
	o.Value.state = lost
	return o
}

// Find returns the record of an object, or nil. Hold the lock.
func (e *Engine) Find(id ids.ID) *Object { return e.table.Find(id) }

// IDs yields the ID of every object that this node has a record of. Hold the lock.
func (e *Engine) IDs() iter.Seq[ids.ID] {
	return func(yield func(ids.ID) bool) {
		for o := range e.table.All() {
			if !yield(o.ID) {
				return
			}
		}
	}
}

// Retain adds a hold. Hold the lock.
func (e *Engine) Retain(o *Object) { e.table.Retain(o) }

// Release drops holds. Hold the lock.
func (e *Engine) Release(objects ...*Object) { e.table.Release(objects...) }

// Unhold is Release for callers that do not hold the lock.
func Unhold(o *Object) {
	e := o.Value.engine
	e.Lock()
	e.table.Release(o)
	e.Unlock()
}

// Settled reports whether an object has a value or an error. Hold the lock.
func Settled(o *Object) bool { return o.Value.state == ready || o.Value.state == failed }

// Pending reports whether an object is being made, or made again. Hold the lock.
func Pending(o *Object) bool { return o.Value.state == pending }

// Failure returns a failed object's error, which counts as reading it, or nil.
// Hold the lock.
func Failure(o *Object) error {
	if o.Value.state != failed {
		return nil
	}
	o.Value.read = true
	return o.Value.detail.err
}

// Read reports whether anyone has seen an object's value. Hold the lock.
func Read(o *Object) bool { return o.Value.read }

// MarkRead records that someone has seen an object's value. Hold the lock.
func MarkRead(o *Object) { o.Value.read = true }

// ProducerOf returns what makes an object that this node owns, or nil.
func ProducerOf(o *Object) Producer { return o.Value.producer() }

// Size returns the encoded size of an object, if known. Hold the lock.
func Size(o *Object) int {
	if d := o.Value.detail; d != nil && d.size > 0 {
		return d.size
	}
	return len(o.Value.data())
}

// Location returns a node that has a ready object's bytes, or 0. Hold the lock.
func Location(o *Object) ids.Node {
	if d := o.Value.detail; o.Value.state == ready && d != nil && len(d.places) > 0 {
		return d.places[0].node
	}
	return 0
}

// Sum returns the checksum by which two runs' results are compared.
func Sum(v run.Value) uint32 {
	if p := ParcelOf(v); p != nil && p.At != 0 {
		return p.Sum
	}
	return crc32.Checksum(v.Data(), castagnoli)
}

// Subscribe tells w when an object next settles, which may be at once. A lost
// object is rebuilt for it. Hold the lock, and keep a hold meanwhile.
func (e *Engine) Subscribe(o *Object, w Waiter, tag int) {
	n := notice{w, tag, o}
	if e.want(o); Settled(o) {
		e.due.Push(n)
	} else {
		o.Value.addWaiter(n)
	}
}

// Unsubscribe undoes Subscribe, if w has not been told. Hold the lock.
func (e *Engine) Unsubscribe(o *Object, w Waiter) {
	if l := o.Value.waiters(); l != nil {
		if l.remove(w); len(l.all) == 0 {
			o.Value.takeWaiters()
		}
	}
}

// want sets in motion whatever will settle an object.
func (e *Engine) want(o *Object) {
	switch v := &o.Value; {
	case Settled(o):
	case e.ctx.Err() != nil:
		e.fail(o, e.closed())
	case v.state == lost:
		if err := v.producer().Rebuildable(); err != nil {
			e.fail(o, fmt.Errorf("%w: %s had no copy left, and %w", ErrLost, describe(o), err))
		} else {
			v.state = pending
			v.producer().Rebuild(o)
		}
	case isDurable(o.ID):
		e.load(o)
	case o.Standing == refcount.Orphaned:
		e.fail(o, fmt.Errorf("%w: %s went with node %v", ErrOwnerDied, describe(o), o.Owner))
	case o.Standing == refcount.Unknown:
		e.fail(o, fmt.Errorf("%w: %s was freed before its owner heard of this ref, whose sender died or was cut off", ErrLost, describe(o)))
	case o.Owner != e.self && v.more().asked == 0:
		v.detail.asked = o.Owner
		e.Await(o.Owner, 1)
		e.sendID(o.Owner, opWant, o.ID)
	}
}

func (e *Engine) unwant(o *Object) {
	if d := o.Value.detail; d != nil && d.asked != 0 {
		e.Await(d.asked, -1)
		d.asked = 0
	}
}

func describe(o *Object) string {
	if site := siteOf(o); site != "" {
		return fmt.Sprintf("object %v, made at %s,", o.ID, site)
	}
	return fmt.Sprintf("object %v", o.ID)
}

func siteOf(o *Object) string {
	if d := o.Value.detail; d != nil && d.origin != "" {
		return d.origin
	}
	return o.Value.engine.sites.site(o.Value.site).String()
}

// Fulfil gives the object with an ID its value, and takes over the value's
// holds. A value that is not needed is dropped, or kept as one more copy. Hold
// the lock.
func (e *Engine) Fulfil(id ids.ID, v run.Value) {
	if o := e.awaiting(id); o == nil {
		e.Discard(id, v)
	} else if err := e.refuse(len(v.Data())); err != nil {
		e.Discard(id, v)
		e.fail(o, o.Value.producer().Blame(fmt.Errorf("%s cannot be stored: %w", describe(o), err)))
	} else {
		e.fulfil(o, Staged{Value: v})
	}
}

// awaiting returns the owned object with an ID if it needs a result, or else nil.
func (e *Engine) awaiting(id ids.ID) *Object {
	if o := e.table.Find(id); o != nil && o.Owner == e.self && !Settled(o) && o.Value.producer() != nil {
		return o
	}
	return nil
}

func (e *Engine) fulfil(o *Object, s Staged) {
	var refs []*Object
	p := ParcelOf(s.Value)
	if p != nil {
		refs, p.Refs = p.Refs, nil
	}
	e.table.Nest(o, refs)
	if p != nil && p.At != 0 {
		d := o.Value.more()
		d.size, d.sum = p.Size, p.Sum
		e.addPlace(o, place{p.At, p.Sum})
	} else if s.blob != nil {
		e.keepBlob(o, s.blob)
	} else {
		e.keepInline(o, s.Value.Data())
	}
	o.Value.state = ready
	if o.Value.detail != nil {
		sum := o.Value.detail.sum
		e.dropPlaces(o, func(p place) bool { return p.sum != sum || e.table.Dead(p.node) })
		if !e.checkPlaces(o, nil) {
			return
		}
	}
	e.announce(o)
}

// Discard drops a result that came too late or twice. Hold the lock.
func (e *Engine) Discard(id ids.ID, v run.Value) {
	if p := ParcelOf(v); p != nil {
		if p.At != 0 {
			e.located(id, place{p.At, p.Sum})
		}
		e.table.Release(p.Refs...)
		p.Refs = nil
	}
}

// Abandon drops a result that was produced here and will not be sent. Its owner
// decides about the bytes, which may equal a copy that it counts on. Hold the lock.
func (e *Engine) Abandon(id ids.ID, v run.Value) {
	if p := ParcelOf(v); p != nil {
		if p.At != 0 {
			e.sendPlace(id.Node, opLocated, id, p.Sum)
		}
		e.table.Release(p.Refs...)
		p.Refs = nil
	}
}

// keepInline stores a value that came in a message.
func (e *Engine) keepInline(o *Object, data []byte) {
	if len(data) <= tiny {
		o.Value.setData(data)
		return
	}
	if e.keepBlob(o, e.store.Add(data, o.Owner != e.self)); o.Owner == e.self {
		e.checkRoom()
	}
}

func (e *Engine) keepBlob(o *Object, blob *store.Blob) {
	d := o.Value.more()
	d.size = blob.Size()
	if o.Owner == e.self {
		e.addPlace(o, place{e.self, d.sum})
	}
	e.keep(o.ID, &replica{blob: blob, sum: d.sum, owner: o.Owner, private: o.Owner != e.self})
}

// Fail gives an owned object an error, unless it has settled. Hold the lock.
func (e *Engine) Fail(id ids.ID, err error) {
	if o := e.table.Find(id); o != nil && o.Owner == e.self && !Settled(o) {
		e.fail(o, err)
	}
}

func (e *Engine) fail(o *Object, err error) {
	e.unwant(o)
	o.Value.state, o.Value.transient, o.Value.more().err = failed, false, err
	if o.Owner == e.self {
		e.dropPlaces(o, func(place) bool { return true })
	}
	e.announce(o)
}

// forStanding tags a waiter that only needs the owner to know of this node.
const forStanding = -1

// announce tells all who wait for an object, here and elsewhere.
func (e *Engine) announce(o *Object) {
	v := &o.Value
	for _, n := range v.takeWaiters() {
		e.due.Push(n)
	}
	if v.detail != nil {
		for _, node := range v.detail.wanters {
			e.sendStatus(node, o)
		}
		v.detail.wanters = nil
	}
}

// counter is the engine as the reference counter's host.
type counter Engine

func (c *counter) Send(to ids.Node, m refcount.Message) { (*Engine)(c).sendCount(to, m) }

func (c *counter) Freed(o *Object) {
	e, v := (*Engine)(c), &o.Value
	e.unwant(o)
	switch {
	case v.detail == nil:
	case o.Owner == e.self:
		e.dropPlaces(o, func(place) bool { return true })
	default:
		e.dropReplicas(o.ID, func(r *replica) bool { return r.private || e.table.Dead(r.owner) })
	}
	if v.producer() != nil {
		v.producer().Freed(o, v.read)
	}
}

// Changed wakes those who wait for the owner's answer, and asks a new owner
// what the old one had not told.
func (c *counter) Changed(o *Object) {
	e, v := (*Engine)(c), &o.Value
	if v.transient {
		v.state, v.transient = pending, false
	}
	if v.detail != nil && v.detail.asked != o.Owner {
		e.unwant(o)
	}
	for _, n := range v.takeWaiters() {
		if n.tag == forStanding {
			e.due.Push(n)
		} else {
			e.Subscribe(o, n.waiter, n.tag)
		}
	}
}
