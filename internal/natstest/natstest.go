// Package natstest runs a stand-alone NATS server for tests of the external arrangement.
package natstest

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// Start runs a server with NATS's default limits and no authentication on a
// free loopback port, until the test ends. It returns the server's URL.
func Start(t testing.TB, jetStream bool) (url string) {
	t.Helper()
	return Run(t, func(o *server.Options) { o.JetStream = jetStream }).ClientURL()
}
