package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/tracing"
	"github.com/troupe-go/troupe/troupetest"
)

type desk struct{}

var (
	Desk  = actors.Define("desk", func(context.Context, int) (*desk, error) { return &desk{}, nil })
	Order = actors.Query(Desk, "order", func(_ *desk, ctx context.Context) (string, error) {
		return Pack.Go(ctx, troupe.From(ctx), 0, tasks.On("n2")).Get(ctx)
	})
	Note  = actors.Signal(Desk, "note", func(*desk, context.Context) error { return nil })
	Crash = actors.Signal(Desk, "crash", func(*desk, context.Context) error { panic("out of ink") })
	List  = actors.StreamMethod(Desk, "list", func(_ *desk, _ context.Context, n int, yield func(int) error) error { return yield(n) })

	Pack = tasks.Define("pack", func(ctx context.Context, _ int) (string, error) {
		return baggage.FromContext(ctx).Member("tenant").Value(), nil
	})
	Count = tasks.DefineStream("count", func(_ context.Context, n int, yield func(int) error) error { return yield(n) })
	Flaky = tasks.Define("flaky", func(ctx context.Context, _ int) (int, error) {
		if run, _ := tasks.Current(ctx); run.Attempt == 1 {
			return 0, errors.New("jammed")
		}
		return 0, nil
	}, tasks.RetryErrors(1), tasks.Backoff(1))
)

type traced struct {
	*testing.T
	ctx   context.Context // has the root span
	node  *troupe.Node
	desk  actors.Handle[*desk] // on n1
	spans *tracetest.SpanRecorder
}

func start(t *testing.T) traced {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	c := troupetest.Start(t, 3, troupetest.Configure(func(_ int, cfg *troupe.Config) {
		cfg.Interceptors = []troupe.Interceptor{tracing.New(provider)}
	}))
	h, err := Desk.Spawn(t.Context(), c.Node(0), 0, actors.On("n1"))
	assert.OK(t, err)
	ctx, _ := provider.Tracer("test").Start(t.Context(), "root")
	return traced{t, ctx, c.Node(0), h, spans}
}

func attr(s sdk.ReadOnlySpan, key attribute.Key) any {
	set := attribute.NewSet(s.Attributes()...)
	v, _ := set.Value(key)
	return v.AsInterface()
}

// expect checks that the spans are all of the root's trace, and are those described.
func (t traced) expect(want ...string) {
	t.Helper()
	troupetest.Eventually(t, "the spans have ended", func() bool { return len(t.spans.Ended()) >= len(want) })
	names := map[trace.SpanID]string{}
	for _, s := range t.spans.Started() {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	var got []string
	for _, s := range t.spans.Ended() {
		if s.SpanContext().TraceID() != trace.SpanContextFromContext(t.ctx).TraceID() {
			t.Errorf("%s is in another trace", s.Name())
		}
		line := fmt.Sprint(names[s.Parent().SpanID()], " > ", attr(s, "troupe.kind"), " ", s.Name(), " on ", attr(s, "troupe.node"))
		if s.Status().Code == codes.Error {
			line += fmt.Sprintf(": %s, %d recorded", s.Status().Description, len(s.Events()))
		}
		got = append(got, line)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got the spans\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestOneTraceOverThreeNodes(test *testing.T) {
	t := start(test)
	bag, err := baggage.Parse("tenant=acme")
	assert.OK(test, err)
	if tenant, err := Order.Call(baggage.ContextWithBaggage(t.ctx, bag), t.desk); tenant != "acme" || err != nil {
		t.Errorf("the third node saw the tenant %q, %v", tenant, err)
	}
	t.expect("root > call desk.order on n1", "desk.order > task pack on n2")
}

func TestEveryWayOfSending(test *testing.T) {
	t := start(test)
	assert.OK(test, Note.Tell(t.ctx, t.desk))
	_, err := Note.Go(t.ctx, t.desk).Get(t.ctx)
	assert.OK(test, err)
	for _, err := range List.Go(t.ctx, t.desk, 1).Values(t.ctx) {
		assert.OK(test, err)
	}
	for _, err := range Count.Go(t.ctx, t.node, 1, tasks.On("n2")).Values(t.ctx) {
		assert.OK(test, err)
	}
	here, err := Desk.Spawn(t.ctx, t.node, 0)
	assert.OK(test, err)
	assert.OK(test, Note.Call(t.ctx, here))
	_, err = Pack.Go(t.ctx, t.node, 0, tasks.On("n0")).Get(t.ctx)
	assert.OK(test, err)
	t.expect("root > tell desk.note on n1", "root > call desk.note on n1", "root > call desk.list on n1",
		"root > task count on n2", "root > call desk.note on n0", "root > task pack on n0")
}

func TestErrorsAndPanics(test *testing.T) {
	t := start(test)
	_, err := Flaky.Go(t.ctx, t.node, 0, tasks.On("n2")).Get(t.ctx)
	assert.OK(test, err)
	if err := Crash.Call(t.ctx, t.desk); err == nil || !strings.Contains(err.Error(), "out of ink") || !strings.Contains(err.Error(), "tracing_test.go") {
		t.Errorf("the caller lost the panic or its stack: %v", err)
	}
	t.expect("root > task flaky on n2: jammed, 1 recorded", "root > task flaky on n2", "root > call desk.crash on n1: panic, 1 recorded")
	if attempt := attr(t.spans.Ended()[1], "troupe.task.attempt"); attempt != int64(2) {
		t.Errorf("the retry is attempt %v", attempt)
	}
}

func Example() {
	ctx, spans := context.Background(), tracetest.NewSpanRecorder() // or an exporter
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	node, err := troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), Interceptors: []troupe.Interceptor{tracing.New(provider)}})
	if err != nil {
		panic(err)
	}
	defer node.Close()

	ctx, request := provider.Tracer("shop").Start(ctx, "request")
	defer request.End()
	_, err = Pack.Go(ctx, node, 1).Get(ctx)
	span := spans.Ended()[0]
	fmt.Println(span.Name(), span.Parent().SpanID() == request.SpanContext().SpanID(), err)
	// Output: pack true <nil>
}
