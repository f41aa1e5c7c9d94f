//go:build unix

package actors_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/troupetest"
)

// child starts a node named "child" in a process of its own.
func (w *world) child(t *testing.T, lease time.Duration, env ...string) *testproc.Process {
	t.Helper()
	return testproc.Start(t, append(append(w.Env(), "TROUPE_NAME=child", fmt.Sprint("TROUPE_LEASE=", lease)), env...)...)
}

var onChild = actors.On("child")

// notifyAndHang tells another actor that its turn has begun, and never ends it.
var notifyAndHang = actors.Command(Puppet, "notify and hang", func(_ *puppet, ctx context.Context, whom handle) error {
	_, err := Add.Call(ctx, whom, 1)
	<-ctx.Done()
	return err
})

func TestNameOfAKilledProcessIsFreeAfterItsLease(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		p := w.child(t, brief)
		h, witness := spawn(t, w.here, onChild, actors.Named("x")), spawn(t, w.here)
		assert.OK(t, record(w.ctx, h, numbered{0, 0, large}))
		unused := w.lookup(t, w.there, "x")
		running := async(func() error { return notifyAndHang.Call(w.ctx, h, witness) })
		troupetest.Eventually(t, "the call is running", func() bool { return must(Add.Call(w.ctx, witness, 0)) == 1 })
		p.Kill()

		wantErr(t, assert.Receive(t, running), troupe.ErrUnreachable, actors.ErrOutcomeUnknown)
		err := w.add(h)
		wantErr(t, err, actors.ErrNotDelivered)
		if !errors.Is(err, troupe.ErrUnreachable) {
			wantErr(t, err, actors.ErrDied)
		}
		takeName(t, w, "x")
		w.wantSum(t, unused, 1, 1)
		wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
	})
}

func TestFrozenHolderOfANameAcknowledgesNothing(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		p := w.child(t, brief)
		h, witness := spawn(t, w.here, onChild, actors.Named("x")), spawn(t, w.here)
		w.wantSum(t, h, 1, 1)
		p.Freeze()
		// These wait in the frozen process's socket. The second would show if it ran.
		calls := []<-chan error{
			async(func() error { return w.add(h) }),
			async(func() error { return notifyAndHang.Call(w.ctx, h, witness) }),
		}
		successor := takeName(t, w, "x")
		p.Thaw()
		for _, result := range calls {
			wantFate(t, assert.Receive(t, result))
		}
		var reborn handle
		troupetest.Eventually(t, "the process has rejoined", func() bool {
			var err error
			reborn, err = Puppet.Spawn(w.ctx, w.here, 0, onChild)
			return err == nil
		})
		assert.OK(t, Reset.Call(w.ctx, reborn))
		wantErr(t, w.add(h), actors.ErrDied)
		w.wantSum(t, witness, 0, 0)
		w.wantSum(t, successor, 0, 0)
	})
}

func TestTerminatedProcessLeavesQuietly(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		p := w.child(t, steady)
		h := spawn(t, w.here, onChild, actors.Named("x"))
		assert.OK(t, record(w.ctx, h, numbered{0, 0, large}))
		p.Terminate()
		assert.Equal(t, "what it printed", must(p.Wait()), "")
		wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
		spawn(t, w.here, actors.Named("x"))
	})
}

// A child with this variable set plays an older release of the program.
const oldRelease = "ACTORS_TEST_OLD_RELEASE"

type (
	oldProfile struct {
		Name string
		Age  int8
	}
	profile struct {
		Age   int
		Name  string
		Email string
	}
)

var (
	strictProfile, lenientProfile *actors.Op[*puppet, profile, profile]
	newMethod                     *actors.Op[*puppet, []byte, []byte]
	newType                       *actors.Type[*puppet, int]
)

func init() {
	if os.Getenv(oldRelease) != "" {
		echo[oldProfile]("strict")
		echo[oldProfile]("lenient", actors.DropUnknownFields())
		return
	}
	strictProfile, lenientProfile = echo[profile]("strict"), echo[profile]("lenient", actors.DropUnknownFields())
	newMethod = echo[[]byte]("new method")
	newType = actors.Define("new type", func(context.Context, int) (*puppet, error) { return &puppet{}, nil })
}

func TestPeerWithAnotherVersionOfTheProgram(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		p := w.child(t, steady, oldRelease+"=1")
		h := spawn(t, w.here, onChild)
		ctx, cancel := context.WithCancel(w.ctx)
		busy := spawn(t, w.here, onChild)
		sharesTheLink := async(func() error { return Hang.Call(ctx, busy) })

		wantErr(t, assert.ErrOf(newType.Spawn(w.ctx, w.here, 0, onChild)), troupe.ErrNoNode)
		for _, payload := range [][]byte{nil, large} {
			err := assert.ErrOf(newMethod.Call(w.ctx, h, payload))
			wantErr(t, err, actors.ErrUnknownMethod, actors.ErrNotDelivered)
			assert.Says(t, err, "new method", "child")
		}
		assert.OK(t, newMethod.Tell(w.ctx, h, nil))

		fits := profile{Name: "Ann", Age: 127}
		assert.Equal(t, "without the new field", must(strictProfile.Call(w.ctx, h, fits)), fits)
		for field, sent := range map[string]profile{"Email": {Email: "a@b"}, "Age": {Age: 128}} {
			err := assert.ErrOf(strictProfile.Call(w.ctx, h, sent))
			wantErr(t, err, troupe.ErrMismatch, actors.ErrNotDelivered)
			assert.Says(t, err, field)
		}
		assert.Equal(t, "with the new field dropped", must(lenientProfile.Call(w.ctx, h, profile{127, "Ann", "a@b"})), fits)

		w.wantSum(t, h, 1, 1)
		cancel()
		wantErr(t, assert.Receive(t, sharesTheLink), context.Canceled)
		assert.OK(t, busy.Stop(w.ctx))
		p.Terminate()
		assert.OK(t, assert.ErrOf(p.Wait()))
	})
}
