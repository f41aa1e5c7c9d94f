//go:build unix

package registry

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
)

const seedVariable = "TROUPE_REGISTRY_TEST_SEED"

// TestChild is the other process. Asked on stdin, it says whether it holds its lease.
func TestChild(t *testing.T) {
	seed := os.Getenv(seedVariable)
	if seed == "" {
		t.Skip("runs only as a child process")
	}
	n := (&cluster{t: t, seed: seed}).add("child", 2*brief)
	n.claim(t, Entry{Name: "x"})
	fmt.Println("ready")
	assert.Must(io.ReadFull(os.Stdin, make([]byte, 1)))
	fmt.Println(n.Held())
	assert.Receive(t, n.Evicted())
	fmt.Println("evicted")
}

func TestKilledOrFrozenProcess(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			c := &cluster{t: t}
			a := c.add("a", steady)
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
			cmd.Env = append(os.Environ(), seedVariable+"="+c.seed)
			in, out := assert.Must(cmd.StdinPipe()), bufio.NewScanner(assert.Must(cmd.StdoutPipe()))
			assert.OK(t, cmd.Start())
			t.Cleanup(func() { _ = cmd.Wait() })
			expect := func(line string) {
				t.Helper()
				if !out.Scan() || out.Text() != line {
					t.Fatalf("the child said %q, want %q", out.Text(), line)
				}
			}
			expect("ready")
			assert.OK(t, cmd.Process.Signal(signal))
			began := time.Now()
			assert.Receive(t, a.deaths)
			t.Logf("with a lease of %v, dead after %v", 2*brief, time.Since(began))
			a.claim(t, Entry{Name: "x"})
			if signal == syscall.SIGSTOP {
				assert.Must(in.Write([]byte{0}))
				assert.OK(t, cmd.Process.Signal(syscall.SIGCONT))
				expect("false")
				expect("evicted")
			}
		})
	}
}
