// Package freeport finds loopback addresses for processes that are started
// again at the same one.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports are below those that the system hands out, so one is still free when
// its process comes back.
const first, count = 10_000, 20_000

var last atomic.Int32

func init() { last.Store(rand.Int32N(count)) }

// Addr returns an address on which nothing listens, and a different one each time.
func Addr() string {
	for {
		addr := fmt.Sprint("127.0.0.1:", first+last.Add(1)%count)
		if l, err := net.Listen("tcp", addr); err == nil {
			l.Close()
			return addr
		}
	}
}
