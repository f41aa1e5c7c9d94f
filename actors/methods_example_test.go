package actors_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
)

type notebook struct{ lines []string }

func (n *notebook) Write(_ context.Context, line string) error {
	n.lines = append(n.lines, line)
	return nil
}

func (n *notebook) Erase(context.Context) error { n.lines = nil; return nil }

func (n *notebook) Length(context.Context) (int, error) { return len(n.lines), nil }

func (n *notebook) Read(_ context.Context, from int, yield func(string) error) error {
	for _, line := range n.lines[from:] {
		if err := yield(line); err != nil {
			return err
		}
	}
	return nil
}

var (
	Notebook = actors.Define("notebook", func(_ context.Context, lines []string) (*notebook, error) { return &notebook{lines}, nil })
	Write    = actors.Command(Notebook, "write", (*notebook).Write)
	Erase    = actors.Signal(Notebook, "erase", (*notebook).Erase)
	Length   = actors.Query(Notebook, "length", (*notebook).Length)
	Read     = actors.StreamMethod(Notebook, "read", (*notebook).Read, actors.Window(64, 1<<20))
)

// A Command has no result, a Query no argument, and a Signal neither.
func Example_shapes() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Notebook.Spawn(ctx, first, nil))
	fmt.Println(Write.Call(ctx, h, "milk"), must(Length.Call(ctx, h)))
	fmt.Println(Erase.Call(ctx, h), must(Length.Call(ctx, h)))
	// Output:
	// <nil> 1
	// <nil> 0
}

// The first result goes from one actor to the other, and the caller waits only once.
func ExampleOp_Then() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	a := must(Counter.Spawn(ctx, first, 1, actors.On("second")))
	b := must(Counter.Spawn(ctx, first, 10, actors.On("second")))
	three := Increase.Go(ctx, a, 2)
	fmt.Println(Increase.Then(ctx, b, three).Get(ctx))
	// Output: 13 <nil>
}

func ExampleCommandOp_Then() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Notebook.Spawn(ctx, first, nil, actors.On("second")))
	Write.Then(ctx, h, must(objects.Put(ctx, first, "milk")))
	fmt.Println(Length.Call(ctx, h)) // runs after it
	// Output: 1 <nil>
}

func ExampleStreamMethod() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Notebook.Spawn(ctx, first, []string{"milk", "eggs"}, actors.On("second")))
	for line, err := range Read.Go(ctx, h, 0).Values(ctx) {
		fmt.Println(line, err)
	}
	// Output:
	// milk <nil>
	// eggs <nil>
}

func ExampleStreamOp_Then() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Notebook.Spawn(ctx, first, []string{"milk", "eggs"}, actors.On("second")))
	bookmark := must(objects.Put(ctx, first, 1))
	for line, err := range Read.Then(ctx, h, bookmark).Values(ctx) {
		fmt.Println(line, err)
	}
	// Output: eggs <nil>
}

type meeting struct{ names chan string }

var (
	Meeting = actors.Define("meeting", func(context.Context, struct{}) (*meeting, error) { return &meeting{make(chan string)}, nil })
	// Meet returns only when another call to it is running too.
	Meet = actors.Method(Meeting, "meet", func(m *meeting, _ context.Context, name string) (string, error) {
		select {
		case m.names <- name:
			return <-m.names, nil
		case other := <-m.names:
			m.names <- name
			return other, nil
		}
	}, actors.Concurrent(2))
)

func ExampleConcurrent() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Meeting.Spawn(ctx, first, struct{}{}))
	fmt.Println(objects.GetAll(ctx, []objects.Ref[string]{Meet.Go(ctx, h, "ann"), Meet.Go(ctx, h, "bob")}))
	// Output: [bob ann] <nil>
}

// A sender waits while the mailbox is full, so nothing is dropped.
func ExampleMailbox() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.Mailbox(2), actors.MailboxBytes(1<<10)))
	for range 100 {
		if err := Increase.Tell(ctx, h, 1); err != nil {
			panic(err)
		}
	}
	fmt.Println(Value.Call(ctx, h))
	// Output: 100 <nil>
}

// An actor that calls itself would wait for ever.
func Example_cycle() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 1))
	fmt.Println(errors.Is(PourInto.Call(ctx, h, h), actors.ErrCycle))
	// Output: true
}

// Blank changes nothing, so it is safe to call again if its large result is lost.
var Blank = actors.Method(Notebook, "blank", func(_ *notebook, _ context.Context, size int) ([]byte, error) {
	return make([]byte, size), nil
}, actors.Rebuildable(), actors.AnyRun(), actors.Label("kind", "paper"))

func ExampleRebuildable() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "spill"))
	defer os.RemoveAll(dir)
	quiet := zerolog.Nop()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), Logger: &quiet, ObjectMemory: 1 << 20, SpillDir: dir}))
	defer node.Close()

	h := must(Notebook.Spawn(ctx, node, nil, actors.Named("diary")))
	page := Blank.Go(ctx, h, 2<<20)
	_, _, _ = objects.Wait(ctx, []objects.Ref[[]byte]{page}, 1)
	for _, file := range must(filepath.Glob(dir + "/*/*")) {
		os.Remove(file) // the only copy had spilled
	}

	fmt.Println(len(must(page.Get(ctx))), "bytes,", node.Stats().Work.Rebuilt, "rebuilt")
	// Output: 2097152 bytes, 1 rebuilt
}

func ExampleNeeds() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{
		Secret: troupe.NewSecret(), Resources: map[string]float64{"gpu": 1}, Labels: map[string]string{"zone": "a"},
	}))
	defer node.Close()

	_, err := Counter.Spawn(ctx, node, 0, actors.Named("model"), actors.Needs("gpu", 1), actors.OnLabel("zone", "a"))
	fmt.Println(err)
	_, err = Counter.Spawn(ctx, node, 0, actors.Needs("gpu", 1))
	fmt.Println(errors.Is(err, troupe.ErrNoNode))
	// Output:
	// <nil>
	// true
}

// An unnamed actor stops with its last strong handle.
func ExampleHandle_Release() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0))
	for ev := range h.Weak().Watch(ctx) {
		fmt.Println(ev.Kind)
		h.Release()
	}
	// Output:
	// alive
	// dead
}

type (
	petV1 struct{ Name string }
	petV2 struct{ Name, Breed string }
)

var Welcome = actors.Method(Notebook, "welcome", func(_ *notebook, _ context.Context, p petV1) (string, error) {
	return "hello, " + p.Name, nil
}, actors.DropUnknownFields())

// The argument has a field that the method's version of its type lacks.
func ExampleDropUnknownFields() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	newer := must(objects.Put(ctx, first, petV2{"Rex", "collie"}))
	pet := objects.Ref[petV1](newer) // as if a newer program had sent it
	fmt.Println(Welcome.Then(ctx, must(Notebook.Spawn(ctx, first, nil)), pet).Get(ctx))
	// Output: hello, Rex <nil>
}
