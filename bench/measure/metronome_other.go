//go:build !linux

package measure

import "time"

type metronome struct{ ticker *time.Ticker }

func newMetronome(every time.Duration) (metronome, error) {
	return metronome{time.NewTicker(every)}, nil
}

func (m metronome) wait() error {
	<-m.ticker.C
	return nil
}

func (m metronome) close() { m.ticker.Stop() }
