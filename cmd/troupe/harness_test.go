//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/cli"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/tasks"
)

// hostile would clear a terminal, ring it and reverse what follows.
const hostile = "<b>\x1b[2J\a\u009b\u202e"

type counter struct{ n int }

var (
	counterType = actors.Define("counter", func(_ context.Context, n int) (*counter, error) { return &counter{n}, nil })
	_           = actors.Method(counterType, "add", func(c *counter, _ context.Context, n int) (int, error) { c.n += n; return c.n, nil })
	_           = actors.Query(counterType, "shout", func(*counter, context.Context) (string, error) { return hostile, nil })
	_           = actors.Signal(counterType, "fail", func(*counter, context.Context) error { return errors.New("no\n" + hostile) })
	_           = actors.Signal(counterType, "panic", func(*counter, context.Context) error { panic("boom " + hostile) })

	// These have code only on a node, from cli.Configure.
	double = tasks.Declare[int, int]("double")
	hang   = tasks.Declare[int, int]("hang")
)

// programs are what AS_COMMAND may name, to run in place of the commands.
var programs = map[string]func() error{}

// TestMain turns the test binary into a program that mounts the commands, when a test runs it again.
func TestMain(m *testing.M) {
	if os.Getenv("AS_COMMAND") == "" {
		os.Exit(m.Run())
	}
	go func(parent int) {
		for range time.Tick(time.Second) {
			if os.Getppid() != parent {
				os.Exit(2)
			}
		}
	}(os.Getppid())
	if program := programs[os.Getenv("AS_COMMAND")]; program != nil {
		if err := program(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if cli.New(cli.Configure(func(cfg *troupe.Config) error {
		cfg.Serve = append(cfg.Serve,
			double.With(func(_ context.Context, n int) (int, error) { return 2 * n, nil }),
			hang.With(func(ctx context.Context, _ int) (int, error) { <-ctx.Done(); return 0, ctx.Err() }))
		return nil
	})).Execute() != nil {
		os.Exit(1)
	}
}

// shell runs the command with some variables.
type shell struct {
	t   *testing.T
	env []string
	via []string // a command that runs it
}

var secret = troupe.NewSecret()

func newShell(t *testing.T) shell {
	t.Parallel()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TROUPE_") })
	return shell{t: t, env: env}.with("AS_COMMAND=1", "GORACE=atexit_sleep_ms=0", "TROUPE_SECRET="+secret, "TROUPE_SPILL_DIR="+t.TempDir(), "TROUPE_LEASE=1m")
}

func (s shell) with(env ...string) shell { return shell{s.t, slices.Concat(s.env, env), s.via} }

func (s shell) command(args ...string) *exec.Cmd {
	args = slices.Concat(s.via, []string{assert.Must(os.Executable())}, args)
	cmd := exec.CommandContext(s.t.Context(), args[0], args[1:]...)
	cmd.Env = s.env
	return cmd
}

// try also checks that nothing reaches the terminal raw.
func (s shell) try(args ...string) (stdout, stderr string, err error) {
	s.t.Helper()
	var out, errOut strings.Builder
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr, cmd.Stdin = &out, &errOut, strings.NewReader("100\n")
	err = cmd.Run()
	if strings.ContainsAny(out.String()+errOut.String(), "\x1b\a\u009b\u202e") {
		s.t.Errorf("%q printed an escape: %q %q", args, &out, &errOut)
	}
	return out.String(), errOut.String(), err
}

// overloaded is a listing's warning about a healthy node, on a busy machine.
var overloaded = regexp.MustCompile(`node (first|driver) did not answer`)

// prints wants success, with each text in the output. A run of spaces counts as one.
func (s shell) prints(line string, want ...string) string {
	s.t.Helper()
	out, errOut, err := s.try(strings.Fields(line)...)
	for tries := 0; tries < 10 && overloaded.MatchString(errOut); tries++ {
		out, errOut, err = s.try(strings.Fields(line)...)
	}
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", line, err, errOut)
	}
	for _, text := range want {
		if !strings.Contains(strings.Join(strings.Fields(out+errOut), " "), text) {
			s.t.Errorf("%s: no %q in\n%s%s", line, text, out, errOut)
		}
	}
	return out
}

// refuses wants status 1 and one line, with a text in it.
func (s shell) refuses(line, want string) {
	s.t.Helper()
	out, errOut, err := s.try(strings.Fields(line)...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || out != "" || strings.Count(errOut, "\n") != 1 || !strings.Contains(errOut, want) {
		s.t.Errorf("%s: got %v, %q and %q; want one line with %q", line, err, out, errOut, want)
	}
}

func decoded[T any](s shell, line string) (v T) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.prints(line)), &v); err != nil {
		s.t.Fatalf("%s: %v", line, err)
	}
	return v
}

type nodeProcess struct {
	*exec.Cmd
	t    *testing.T
	out  *bufio.Reader
	addr string
}

// node returns once the node is ready.
func (s shell) node(name string, args ...string) *nodeProcess {
	s.t.Helper()
	return s.start(append([]string{"node", "--name", name}, args...)...)
}

// start returns once a node or an agent is ready.
func (s shell) start(args ...string) *nodeProcess {
	s.t.Helper()
	p := &nodeProcess{Cmd: s.command(args...), t: s.t}
	p.out = bufio.NewReader(assert.Must(p.StdoutPipe()))
	p.Stderr = p.Stdout
	if err := p.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = p.Wait() }) // the test's context has killed it
	p.addr = p.after("--join ")
	return p
}

// after waits for a line with a text, and returns the rest of it.
func (p *nodeProcess) after(text string) string {
	p.t.Helper()
	for seen := ""; ; {
		line, err := p.out.ReadString('\n')
		if _, rest, ok := strings.Cut(line, text); ok {
			return strings.TrimSpace(rest)
		}
		if seen += line; err != nil {
			p.t.Fatalf("the node ended without printing %q:\n%s", text, seen)
		}
	}
}

func (p *nodeProcess) exits(code int, want string) {
	p.t.Helper()
	rest := string(assert.Must(io.ReadAll(p.out)))
	if err := p.Wait(); p.ProcessState.ExitCode() != code || !strings.Contains(rest, want) {
		p.t.Errorf("the node ended with %v, want status %d and %q:\n%s", err, code, want, rest)
	}
}

// driver joins a cluster from the test's own process.
func driver(t *testing.T, addr string) *troupe.Node {
	node := assert.Must(troupe.Start(t.Context(), troupe.Config{Name: "driver", Client: true, Join: []string{addr}, Secret: secret, SpillDir: t.TempDir(), Lease: time.Minute}))
	t.Cleanup(node.Kill)
	return node
}
