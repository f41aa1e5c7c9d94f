//go:build unix

package workload

import "bytes"

// cargo is a message's number. Now and then it has enough bytes with it to take the
// paths of a large message, whose buffers are lent and used again.
type cargo struct {
	N    int64
	Data []byte
}

func (r *round) cargo(n int64) cargo {
	sizes := [32]int{20 << 10, 70 << 10, 300 << 10}
	return cargo{n, recipe{Seed: uint64(n), Size: sizes[r.IntN(len(sizes))]}.bytes()}
}

func (c cargo) check() error {
	if !bytes.Equal(c.Data, recipe{Seed: uint64(c.N), Size: len(c.Data)}.bytes()) {
		return wrong("message %d arrived with other bytes than were sent", c.N)
	}
	return nil
}
