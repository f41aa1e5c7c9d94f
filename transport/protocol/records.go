package protocol

import (
	"encoding/binary"
	"fmt"

	"github.com/troupe-go/troupe/internal/buffer"
)

// MaxRecord bounds a record: the largest value, and room for its envelope.
const MaxRecord = 1<<30 + 1<<26

const growth = 8

// Splitter cuts the bytes that a Machine delivers into records. A record is its
// length as a varint, a kind, and a payload. The zero Splitter is ready.
type Splitter struct {
	length  []byte // the start of a length that a frame's end cut
	missing int    // bytes still to come of the record in partial
	partial []byte
}

// Split shows deliver each record that data completes. The receiver may keep
// the payload. Memory follows the bytes that arrive, not the declared length.
func (s *Splitter) Split(data []byte, deliver func(kind byte, payload []byte)) error {
	for len(data) > 0 {
		if s.missing > 0 {
			data = s.fill(data, deliver)
			continue
		}
		if len(s.length) > 0 {
			data, s.length = append(s.length, data...), nil
		}
		size, n := binary.Uvarint(data)
		if n == 0 && len(data) < binary.MaxVarintLen32 {
			s.length = append(s.length, data...)
			return nil
		}
		if n <= 0 || size == 0 || size > MaxRecord {
			return fmt.Errorf("%w: a record of %d bytes", ErrDamaged, size)
		}
		if data = data[n:]; int(size) > len(data) {
			s.missing = int(size)
			continue
		}
		deliver(data[0], data[1:size:size])
		data = data[size:]
	}
	return nil
}

func (s *Splitter) fill(data []byte, deliver func(byte, []byte)) []byte {
	n := min(len(data), s.missing)
	if have := len(s.partial); have+n > cap(s.partial) {
		// Each size is an eighth of the next, and the last is the record's.
		size := have + s.missing
		for size > growth*(have+n) {
			size = (size + growth - 1) / growth
		}
		s.partial = buffer.Append(buffer.Make(size), s.partial)
	}
	s.partial = append(s.partial, data[:n]...)
	if s.missing -= n; s.missing == 0 {
		record := s.partial
		s.partial = nil
		deliver(record[0], record[1:])
	}
	return data[n:]
}
