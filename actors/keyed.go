package actors

// Keyed returns the handle to the one actor of a type for a key, with no I/O. The
// actor is started by its first message, with the key as its constructor's
// argument, on one of the nodes that have the code. It is started again by any
// message after it has stopped, been put away by IdleStop, or lost its node.
func Keyed[S any](t *Type[S, string], h Host, key string) Handle[S] {
	return Handle[S]{h: h.ActorEngine().Keyed(t.erased, key)}
}
