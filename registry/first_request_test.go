package registry

import (
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/transport/broker"
)

// The race that this avoids is inside the server, and is lost about once in 2,000 starts on a busy machine.
func TestNewServerGetsItsFirstJetStreamRequestAlone(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t}
	n := c.open(broker.Config{})
	nc := assert.Must(n.broker.Connect(t.Context(), ""))
	defer nc.Close()
	all := assert.Must(nc.SubscribeSync(">"))
	assert.OK(t, nc.Flush())

	assert.OK(t, c.join(n, "first", steady))
	request := assert.Must(all.NextMsg(steady))
	assert.Equal(t, "the first request", request.Subject, "$JS.API.INFO")
	assert.Equal(t, "what follows it", assert.Must(all.NextMsg(steady)).Subject, request.Reply)
}
