package troupe_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/registry/vault"
	"github.com/troupe-go/troupe/transport/broker"
)

// The permissions and the payload are those in docs/dependencies.md.
func TestNodesWorkWithTheLeastThatNATSMustAllow(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) {
		o.JetStream, o.MaxPayload, o.MaxControlLine = true, broker.MinPayload, 1024
		o.Users = []*server.User{{Username: "u", Password: "p", Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: []string{"troupe.>", "$KV.>", "$O.>", "$JS.API.STREAM.>", "$JS.API.CONSUMER.>", "$JS.FC.>"}},
			Subscribe: &server.SubjectPermission{Allow: []string{"troupe.>", "_INBOX.>"}},
		}}}
	})
	complain := nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { t.Errorf("NATS said: %v", err) })
	start := func(name string) *troupe.Node {
		node := must(troupe.Start(t.Context(), troupe.Config{
			Name: name, NATS: []string{srv.ClientURL()}, NATSOptions: []nats.Option{nats.UserInfo("u", "p"), complain}, SpillDir: t.TempDir(),
			Labels: map[string]string{"long": strings.Repeat("x", 2000)}, // far past memberlist's limit on metadata
		}))
		t.Cleanup(func() { _ = node.Close() })
		return node
	}
	ctx, a, _ := t.Context(), start("a"), start("b")
	h := must(Thing.Spawn(ctx, a, 0, actors.On("b"), actors.Named("x.*.> "+strings.Repeat("y", 1000))))
	if got := must(Where.Call(ctx, h)); got != "b" {
		t.Errorf("it ran on %q", got)
	}
	value := bytes.Repeat([]byte("abc"), 1<<20)
	ref := must(objects.Put(ctx, a, value, objects.Durable()))
	// A node reads its own object from memory, so this goes to the vault itself.
	b := must(broker.Open(ctx, broker.Config{NATS: []string{srv.ClientURL()}, Options: []nats.Option{nats.UserInfo("u", "p")}}))
	defer b.Close()
	stored := must(vault.New(a.StateService().Registry.Store(), b.Namespace()).Get(ctx, ref.ID().String()))
	if !bytes.HasSuffix(stored, value) {
		t.Errorf("%d bytes were stored as %d", len(value), len(stored))
	}
	if err := ref.Delete(ctx); err != nil {
		t.Error(err)
	}
}
