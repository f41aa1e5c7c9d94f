// Package kv is a compare-and-swap store on a JetStream key-value bucket.
//
// Unlike the NATS client's own, it reads from the stream's leader, finds out
// what became of a write that timed out, leaves no delete markers, needs no
// consumers, and retries through outages. A Store is safe for concurrent use
// and runs no goroutine between calls.
package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/transport/broker"
)

var (
	// ErrNotFound means that a key has no value.
	ErrNotFound = errs.Define("troupe.KeyNotFound", "no such key in the control store")
	// ErrConflict means that a key is not at the revision that a write expected.
	ErrConflict = errs.Define("troupe.StoreConflict", "the key was changed by another writer")
	// ErrStoreUnavailable means that the store could not be used for as long as the caller was prepared to wait.
	ErrStoreUnavailable = errs.Define("troupe.StoreUnavailable", "the control store is unavailable")
	// ErrReplaced means that the bucket is no longer the one that was opened. It comes with ErrStoreUnavailable.
	ErrReplaced = errs.Define("troupe.StoreReplaced", "the control store was replaced by a new one")
	// ErrNewerFormat means that stored data comes from a later version.
	ErrNewerFormat = errs.Define("troupe.NewerFormat", "the stored data was written by a newer version of Troupe: upgrade this program")
	// ErrTooLarge means that a value is longer than MaxValue.
	ErrTooLarge = errs.Define("troupe.StoreValueTooLarge", "the value is too large for the control store")
	// ErrNoJetStream means that the NATS server or account has no JetStream.
	ErrNoJetStream = errs.Define("troupe.NoJetStream",
		"the NATS server has no JetStream for this account: start it with -js, or enable jetstream in its configuration and for the account")
)

const (
	formatKey     = "troupe.format"
	generationKey = "troupe.generation"

	// A cluster that has just started turns down three replicas until its servers have met.
	placementGrace = 3 * time.Second
)

// Config describes a bucket and how to wait for it.
type Config struct {
	Bucket string
	// Create makes the bucket if it is missing: in memory if Memory is set, else on disk.
	Create, Memory bool
	// Changes to the keys under the token Announce are published under the
	// subject AnnounceOn, for Watch; with their values unless KeysOnly is set.
	Announce, AnnounceOn string
	KeysOnly             bool
	// Reserve has a new key start as a delete marker, which costs a write. Without it, a
	// copy of the key's first write that arrives after its deletion brings it back.
	Reserve bool
	// Timeout bounds one attempt (default 3 s), and Patience all the attempts of one call (default 15 s).
	Timeout, Patience time.Duration
	// GiveUp, if set, is asked after each failed attempt whether to stop early.
	GiveUp func(context.Context) bool
	// Replaced, if set, is called when the bucket turns out to have been replaced.
	Replaced func()
	Log      zerolog.Logger
}

// Store is an open bucket. Keys are dot-separated tokens of letters, digits
// and "-_=/". Revisions grow across the whole bucket and are never zero.
type Store struct {
	cfg        Config
	conn       *Conn
	stream     string
	subjects   string // what precedes a key in its subject
	generation uint64
	inFlight   chan struct{}
	durable    bool

	replicas atomic.Int32
	verified atomic.Pointer[session] // in which the generation was last checked
	missing  atomic.Pointer[time.Time]
	replaced atomic.Bool
}

// Open binds to a bucket. A new bucket gets three replicas where the cluster
// can place them, and an existing one is never scaled down.
func Open(ctx context.Context, conn *Conn, cfg Config) (*Store, error) {
	cfg.Timeout = cmp.Or(cfg.Timeout, 3*time.Second)
	cfg.Patience = cmp.Or(cfg.Patience, 15*time.Second)
	s := &Store{cfg: cfg, conn: conn, stream: "KV_" + cfg.Bucket, subjects: "$KV." + cfg.Bucket + ".", inFlight: make(chan struct{}, maxInFlight)}
	began := time.Now()
	err := s.persist(ctx, func(ctx context.Context, ses *session) error {
		s.verified.Store(ses)
		return s.bind(ctx, time.Since(began) > placementGrace)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) bind(ctx context.Context, settleForOne bool) error {
	info, err := s.info(ctx)
	if code(err) == codeNoStream && s.cfg.Create {
		info, err = s.create(ctx, settleForOne)
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders), code(err) == codeNoJetStream, code(err) == codeNoJetStreamForAccount:
		return final{ErrNoJetStream}
	case err != nil:
		return err
	}
	meta := info.Config.Metadata
	if v, _ := strconv.Atoi(meta[formatKey]); v > format {
		return final{fmt.Errorf("bucket %s has format %d, and this program reads format %d: %w", s.cfg.Bucket, v, format, ErrNewerFormat)}
	}
	if s.generation = generationOf(info); s.generation == 0 {
		return final{fmt.Errorf("bucket %s was not made by Troupe, or NATS is older than 2.10: use another Cluster name, or upgrade NATS", s.cfg.Bucket)}
	}
	s.durable = info.Config.Storage == jetstream.FileStorage
	if want := keepOne(s.durable); info.Config.MaxMsgsPerSubject != want {
		info.Config.MaxMsgsPerSubject = want
		if _, err := s.JetStream().UpdateStream(ctx, info.Config); err != nil {
			return err
		}
	}
	if s.cfg.Create && info.Config.Replicas < 3 && s.clustered() && len(s.conn.NATS().Servers()) >= 3 {
		grown := info.Config
		grown.Replicas = 3
		if _, err := s.JetStream().UpdateStream(ctx, grown); err == nil {
			info.Config = grown
		}
	}
	s.replicas.Store(int32(info.Config.Replicas))
	return nil
}

// keepOne returns a stream's limit of messages for each key. On disk there is none,
// and each write rolls up the one before. NATS does not record what a limit removes,
// but applies the limit again after a crash, so a key's last value would come back
// once its delete marker had gone.
func keepOne(onDisk bool) int64 {
	if onDisk {
		return -1
	}
	return 1
}

func (s *Store) clustered() bool { return s.conn.NATS().ConnectedClusterName() != "" }

func (s *Store) create(ctx context.Context, settleForOne bool) (*jetstream.StreamInfo, error) {
	cfg := jetstream.StreamConfig{
		Name:              s.stream,
		Subjects:          []string{s.subjects + ">"},
		MaxMsgsPerSubject: keepOne(!s.cfg.Memory),
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		Replicas:          1,
		Metadata: map[string]string{
			formatKey:     strconv.Itoa(format),
			generationKey: strconv.FormatUint(rand.Uint64()|1, 16),
		},
	}
	if s.cfg.Memory {
		cfg.Storage = jetstream.MemoryStorage
	}
	if a := s.cfg.Announce; a != "" {
		cfg.RePublish = &jetstream.RePublish{
			Source:      s.subjects + a + ".>",
			Destination: s.cfg.AnnounceOn + "." + a + ".>",
			HeadersOnly: s.cfg.KeysOnly,
		}
	}
	if s.clustered() {
		cfg.Replicas = 3
	}
	_, err := s.JetStream().CreateStream(ctx, cfg)
	tooFew := code(err) == codeNoPeers && !strings.Contains(err.Error(), "offline")
	if code(err) == codeNotClustered || tooFew && settleForOne {
		if tooFew {
			s.cfg.Log.Warn().Err(err).Str("bucket", s.cfg.Bucket).Msg("the NATS cluster cannot place three replicas; using one")
		}
		cfg.Replicas = 1
		_, err = s.JetStream().CreateStream(ctx, cfg)
	}
	if err != nil && code(err) != codeNameInUse && code(err) != codeSubjectsInUse {
		return nil, err
	}
	return s.info(ctx) // of racing creators, one generation wins
}

func (s *Store) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	var info jetstream.StreamInfo
	return &info, s.api(ctx, "STREAM.INFO", nil, &info)
}

func generationOf(info *jetstream.StreamInfo) uint64 {
	g, _ := strconv.ParseUint(info.Config.Metadata[generationKey], 16, 64)
	return g
}

// Verify checks that the bucket is still the one that was opened. Every
// operation does so by itself after a reconnection or a failure.
func (s *Store) Verify(ctx context.Context) error {
	s.verified.Store(nil)
	return s.do(ctx, func(context.Context) error { return nil })
}

func (s *Store) verify(ctx context.Context) error {
	info, err := s.info(ctx)
	switch {
	case code(err) == codeNoStream:
		// A server that is starting may not have found its streams yet.
		now := time.Now()
		s.missing.CompareAndSwap(nil, &now)
		if since := s.missing.Load(); since == nil || now.Sub(*since) < s.cfg.Patience {
			return err
		}
	case err != nil:
		return err
	case generationOf(info) == s.generation:
		s.missing.Store(nil)
		s.replicas.Store(int32(info.Config.Replicas))
		return nil
	}
	if !s.replaced.Swap(true) && s.cfg.Replaced != nil {
		s.cfg.Replaced()
	}
	return errReplaced
}

// Generation is a random number that the bucket got when it was created.
func (s *Store) Generation() uint64 { return s.generation }

// Durable reports whether the bucket is on disk.
func (s *Store) Durable() bool { return s.durable }

// MaxValue is the length of the longest value, a little under the server's max_payload.
func (s *Store) MaxValue() int {
	return max(int(s.conn.payload.Load()), broker.MinPayload) - envelopeRoom
}

// Replicas is the number of servers that hold the bucket.
func (s *Store) Replicas() int { return int(s.replicas.Load()) }

// JetStream returns the JetStream that holds the bucket. Do not keep it: its connection may be replaced.
func (s *Store) JetStream() jetstream.JetStream {
	js, _ := jetstream.New(s.conn.NATS()) // only an option can fail
	return js
}
