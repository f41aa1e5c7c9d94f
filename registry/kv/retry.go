package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes.
const (
	codeAccountFull           = 10002
	codeNoPeers               = 10005
	codeServerFull            = 10023
	codeTooManyStreams        = 10027
	codeMemoryFull            = 10028
	codeNoMessage             = 10037
	codeNoJetStreamForAccount = 10039
	codeDiskFull              = 10047
	codeMessageTooLarge       = 10054
	codeNameInUse             = 10058
	codeNoStream              = 10059
	codeSubjectsInUse         = 10065
	codeWrongSequence         = 10071
	codeNotClustered          = 10074
	codeNoJetStream           = 10076
	codeStoreFailed           = 10077
	codeMaxBytesRequired      = 10113
	codeWriteInFlight         = 10164
)

func code(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// Full reports whether JetStream refused something for want of room.
func Full(err error) bool {
	switch code(err) {
	case codeAccountFull, codeServerFull, codeTooManyStreams, codeMemoryFull, codeDiskFull,
		codeStoreFailed, codeMessageTooLarge, codeMaxBytesRequired:
		return true
	}
	return false
}

// DiskRemedy is for a write that got no answer. After a write that its disk has
// refused, NATS only logs that, and answers no other until it restarts.
const DiskRemedy = "if its log shows a write error, free some disk there and restart it"

// final marks an error that another attempt would not change.
type final struct{ error }

var (
	errReplaced     = final{fmt.Errorf("%w: %w", ErrStoreUnavailable, ErrReplaced)}
	errDisconnected = errors.New("not connected")
)

// request sends msg and decodes JetStream's answer into reply.
func (s *Store) request(ctx context.Context, msg *nats.Msg, reply any) error {
	answer, err := s.conn.NATS().RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	// Answers are objects that carry either an error or the reply's fields.
	var failure struct{ Error *jetstream.APIError }
	if r, ok := reply.(*response); ok {
		err = json.Unmarshal(answer.Data, r)
		failure.Error = r.Error
	} else if err = json.Unmarshal(answer.Data, &failure); err == nil {
		err = json.Unmarshal(answer.Data, reply)
	}
	if failure.Error != nil {
		return failure.Error
	}
	return err
}

// response holds the answers that are frequent enough to be decoded in one pass.
type response struct {
	Error   *jetstream.APIError
	Seq     uint64
	Message struct {
		Subject string
		Seq     uint64
		Data    []byte
		Time    time.Time
	}
}

// api calls an endpoint of the bucket's stream, which only its leader answers.
func (s *Store) api(ctx context.Context, endpoint string, args map[string]any, reply any) error {
	msg := &nats.Msg{Subject: jetstream.DefaultAPIPrefix + endpoint + "." + s.stream}
	if args != nil {
		var err error
		if msg.Data, err = json.Marshal(args); err != nil {
			return final{err}
		}
	}
	return s.request(ctx, msg, reply)
}

type attempt func(context.Context, *session) error

// do runs op against the bucket that was opened, until it has an answer.
func (s *Store) do(ctx context.Context, op func(context.Context) error) error {
	return s.persist(ctx, s.checked(op))
}

// checked makes op verify the generation first, if there is reason to doubt it.
func (s *Store) checked(op func(context.Context) error) attempt {
	return func(ctx context.Context, ses *session) error {
		if s.verified.Load() != ses {
			if err := s.verify(ctx); err != nil {
				return err
			}
			s.verified.Store(ses)
		}
		err := op(ctx)
		if errors.Is(err, nats.ErrNoResponders) || code(err) == codeNoStream {
			s.verified.Store(nil)
		}
		return err
	}
}

// maxInFlight bounds a Store's attempts at a time. A server with 10,000 requests
// waiting drops them all, those of other nodes too.
const maxInFlight = 256

// once makes one attempt, which ends early if the connection breaks.
func (s *Store) once(ctx context.Context, try attempt) error {
	ses := s.conn.session.Load()
	switch {
	case s.replaced.Load():
		return errReplaced
	case ctx.Err() != nil:
		return ctx.Err()
	case ses.ctx.Err() != nil:
		return errDisconnected
	}
	select {
	case s.inFlight <- struct{}{}:
		defer func() { <-s.inFlight }()
	case <-ses.ctx.Done():
		return errDisconnected
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	defer context.AfterFunc(ses.ctx, cancel)()
	return try(ctx, ses)
}

// persist repeats try until it succeeds, fails for good, or time runs out.
func (s *Store) persist(ctx context.Context, try attempt) error {
	began := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, s.cfg.Timeout/8) {
		err := s.once(ctx, try)
		if err == nil {
			return nil
		}
		if f, ok := errors.AsType[final](err); ok {
			return f.error
		}
		if Full(err) {
			return fmt.Errorf("%w: it refused a write to %s: free some disk or memory there, or relax JetStream's limits: %w",
				ErrStoreUnavailable, s.cfg.Bucket, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(began) > s.cfg.Patience || s.cfg.GiveUp != nil && s.cfg.GiveUp(ctx) || s.conn.closed.Load() {
			return s.unavailable(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		}
	}
}

// unavailable keeps only the text of cause, so that an attempt's timeout does
// not pass for the end of the caller's context.
func (s *Store) unavailable(cause error) error {
	remedy := "check that the node started without Join, or the NATS cluster, is running and reachable"
	if refusal := s.conn.refusal.Load(); refusal != nil {
		remedy = fmt.Sprintf("NATS said %q: check the credentials, permissions and limits of this node's NATS user", *refusal)
	} else if errors.Is(cause, context.DeadlineExceeded) {
		remedy += "; " + DiskRemedy
	}
	return fmt.Errorf("%w (%s): %s", ErrStoreUnavailable, cause.Error(), remedy)
}
