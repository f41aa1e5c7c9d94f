package vault

// A value is chunks, and then a description that names them. A Put that is cut
// short leaves chunks that nothing names, and a Delete a description marked deleted.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/registry/kv"
)

const (
	// abandoned is the age, by the store's clock, at which unnamed chunks are removed.
	abandoned = 10 * time.Minute
	// sweepShare keeps sweeping to one part in this of the time.
	sweepShare = 50
)

// Tidy removes what crashes have left, first after a wait, and then from time to
// time while chosen reports true. It returns when ctx ends.
func (v *Vault) Tidy(ctx context.Context, wait time.Duration, chosen func() bool, failed func(error)) {
	var clean uint64
	for v.store.Durable() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		began := time.Now()
		if chosen() {
			var err error
			if clean, err = v.sweep(ctx, abandoned, clean); err != nil && ctx.Err() == nil {
				failed(err)
			}
		}
		wait = max(abandoned, sweepShare*time.Since(began))
	}
}

// sweep removes unnamed chunks of an age. It returns the position up to which
// nothing is left to remove, or 0, and does nothing if that is still clean.
// Each request has the client's default timeout.
func (v *Vault) sweep(ctx context.Context, age time.Duration, clean uint64) (uint64, error) {
	stream, err := v.store.JetStream().Stream(ctx, "OBJ_"+v.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if info := stream.CachedInfo(); info.State.LastSeq == clean {
		return clean, nil
	} else if info.Config.AllowDirect { // a replica that lags could miss a description
		_, err := v.open(ctx, false)
		return 0, err
	}
	subjects := layout(v.name)
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subjects.chunks(">")))
	if err != nil {
		return 0, err
	}
	unnamed, markers := info.State.Subjects, []string(nil)
	for seq := uint64(1); ; {
		m, err := stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subjects.descriptions()+">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return 0, err
		}
		var value jetstream.ObjectInfo
		if err := json.Unmarshal(m.Data, &value); err != nil || value.NUID == "" {
			return 0, fmt.Errorf("%w: the description at %s cannot be read", kv.ErrDamaged, m.Subject)
		}
		if n, _ := strconv.Atoi(value.Metadata[formatKey]); n > format {
			return 0, kv.ErrNewerFormat
		}
		if seq = m.Sequence + 1; value.Deleted {
			markers = append(markers, m.Subject)
		} else {
			delete(unnamed, subjects.chunks(value.NUID))
		}
	}
	clean = info.State.LastSeq
	for subject := range unnamed {
		last, err := stream.GetLastMsgForSubject(ctx, subject)
		if err == nil && info.TimeStamp.Sub(last.Time) < age {
			clean = 0
		} else if err == nil {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
		}
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, err
		}
	}
	for _, subject := range markers {
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return 0, err
		}
	}
	return clean, nil
}
