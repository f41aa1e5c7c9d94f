//go:build unix

package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/faults/history"
)

// tail is how many items a ledger keeps. It is more than can be appended between
// two answers, so that the answers show the whole list.
const tail = 48

// list is a list that only grows, less the items that it has forgotten.
type list struct {
	Length int
	Tail   []int64
}

type ledger struct{ state list }

var (
	ledgerType = actors.Define("ledger", func(ctx context.Context, _ string) (*ledger, error) {
		l := new(ledger)
		return l, actors.Persist(ctx, &l.state)
	})
	// A journal is the same, as a keyed actor that is often put away.
	journalType = actors.Define("journal", func(ctx context.Context, _ string) (*ledger, error) {
		l := new(ledger)
		return l, actors.Persist(ctx, &l.state)
	}, actors.IdleStop(100*time.Millisecond))

	appendToLedger  = actors.Method(ledgerType, "append", (*ledger).append)
	appendToJournal = actors.Method(journalType, "append", (*ledger).append)
)

// append only reads if the number is 0. It is slow now and then, so that faults catch it midway.
func (l *ledger) append(_ context.Context, c cargo) (list, error) {
	item := c.N
	if s := &l.state; item != 0 {
		s.Length, s.Tail = s.Length+1, append(s.Tail[max(len(s.Tail)-tail+1, 0):], item)
	}
	if item%8 == 1 {
		time.Sleep(5 * time.Millisecond)
	}
	return l.state, c.check()
}

// useLedger appends to a durable list or reads it, by Call or Go, or behind a Tell.
func useLedger(r *round) (err error) {
	key, method := fmt.Sprint("ledger-", r.IntN(2)), appendToLedger
	var h actors.Handle[*ledger]
	if r.IntN(2) == 0 {
		key, method = fmt.Sprint("journal-", r.IntN(3)), appendToJournal
		h = actors.Keyed(journalType, r.node, key)
	} else if h, err = ledgerType.Lookup(r.ctx, r.node, key); err != nil {
		r.start("%s", key)
		if h, err = ledgerType.GetOrSpawn(r.ctx, r.node, key, ""); err != nil {
			return err
		}
	}
	if r.IntN(4) == 0 {
		r.op.List = &history.List{Append: true, Caller: r.caller}
		r.start("%s", key)
		if err := method.Tell(r.ctx, h, r.cargo(r.op.ID)); err != nil {
			return fated(err)
		}
		r.end(r.op, history.Sent)
		r.op = r.newOp(r.op.Node, history.Ledger)
	}
	var item int64
	if r.op.List = (&history.List{Append: r.IntN(4) > 0, Caller: r.caller}); r.op.List.Append {
		item = r.op.ID
	}
	r.start("%s", key)
	var now list
	if r.IntN(4) == 0 {
		now, err = method.Go(r.ctx, h, r.cargo(item)).Get(r.ctx)
	} else {
		now, err = method.Call(r.ctx, h, r.cargo(item))
		err = fated(err)
	}
	r.op.List.Length, r.op.List.Tail = now.Length, now.Tail
	return err
}
