package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/transport/broker"
)

const (
	// whereSubject is the same in every cluster, so that a joiner can be told that it has the wrong one.
	whereSubject = "troupe.where"
	// askPatience is how long a node that listens may take to finish its own Join.
	askPatience = 5 * time.Second
)

type storeReply struct {
	Namespace string
	Addr      string // "" if the store is in the node that answers
}

func (r *Registry) answerJoiners(ctx context.Context, local *broker.Line) error {
	_, err := local.Subscribe(broker.Subscription{Subject: whereSubject, Handle: func(m *nats.Msg) {
		reply := storeReply{r.cfg.Broker.Namespace(), r.storeAddr}
		// The address at which this node joined may mean something else on the joiner's machine.
		if store := r.view.get(r.StoreNode()).live; store != nil && store.ID != r.id {
			reply.Addr = store.Addr
		}
		_ = m.Respond(encode(reply))
	}})
	if err != nil {
		return err
	}
	return local.Flush(ctx)
}

// findStore asks every node in Join at once, and takes the first answer.
func (r *Registry) findStore(ctx context.Context) (string, error) {
	if b := r.cfg.Broker; b.HasStore() || b.External() {
		return "", nil
	}
	if len(r.cfg.Join) == 0 {
		return "", errors.New("this node has no control store and nobody to ask for one: set Join to the address of a running node")
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	var wg sync.WaitGroup
	addrs, failures := make([]string, len(r.cfg.Join)), make([]error, len(r.cfg.Join))
	for i, seed := range r.cfg.Join {
		wg.Go(func() {
			if addrs[i], failures[i] = r.ask(asking, seed); failures[i] == nil {
				cancel()
			}
		})
	}
	wg.Wait()
	if addr := cmp.Or(addrs...); addr != "" {
		return addr, nil
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("cannot join: %w", errors.Join(failures...)))
}

func (r *Registry) ask(ctx context.Context, seed string) (string, error) {
	b := r.cfg.Broker
	if seed == "" || seed == b.Addr() {
		return "", fmt.Errorf("%q in Join is not another node: give the address of a running node, or leave Join empty on the first", seed)
	}
	nc, err := b.Connect(ctx, seed)
	if err != nil {
		return "", err
	}
	defer b.Drop(nc)
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	for {
		var reply storeReply
		if m, err := nc.RequestWithContext(ctx, whereSubject, nil); err == nil && json.Unmarshal(m.Data, &reply) == nil {
			if reply.Namespace != b.Namespace() {
				return "", fmt.Errorf("%s is %w: it is in cluster %q and this node in %q: give both the same Cluster",
					seed, broker.ErrMismatch, reply.Namespace, b.Namespace())
			}
			return cmp.Or(reply.Addr, seed), nil
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return "", fmt.Errorf("the node at %s has not joined a cluster itself: start one node without Join, and join that", seed)
		}
	}
}

// storeGone reports whether nothing listens at the store's address.
func (r *Registry) storeGone(ctx context.Context) bool {
	if r.conn.Up() && r.leaseConn.Up() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	nc, err := r.cfg.Broker.Connect(ctx, r.storeAddr)
	if err == nil {
		r.cfg.Broker.Drop(nc)
	}
	return errors.Is(err, broker.ErrRefused) || errors.Is(err, broker.ErrClosed)
}
