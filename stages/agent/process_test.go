//go:build unix

package agent_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/troupetest"
)

// install writes ROLE/start for each role into a new directory.
func install(t *testing.T, scripts map[string]string) string {
	syscall.ForkLock.RLock() // a child that inherited one of these files would make it busy
	defer syscall.ForkLock.RUnlock()
	dir := t.TempDir()
	for role, body := range scripts {
		assert.OK(t, os.Mkdir(filepath.Join(dir, role), 0o755), os.WriteFile(filepath.Join(dir, role, "start"), []byte("#!/bin/sh"+body), 0o755))
	}
	return dir
}

// lifeline makes the pipe DB/alive. What it returns waits until all who opened that have ended.
func lifeline(t *testing.T, dir string) (wait func()) {
	path := filepath.Join(dir, "DB", "alive")
	assert.OK(t, syscall.Mkfifo(path, 0o600))
	done := make(chan struct{})
	go func() {
		defer close(done)
		f := must(os.Open(path))
		defer f.Close()
		_, _ = io.Copy(io.Discard, f)
	}()
	return func() { <-done }
}

func (w *world) output() (lines []string) {
	for range len(w.events) {
		if e := <-w.events; e.Kind == agent.Printed {
			lines = append(lines, e.Text)
		}
	}
	return lines
}

func TestFailingScript(t *testing.T) {
	w := newWorld(t)
	const role, host = "a b;$(echo x)", "../`h`"
	dir := install(t, map[string]string{role: "\necho \"$# $TROUPE_ROLE $TROUPE_COMMAND $TROUPE_HOST\"; ls >&2; printf last; exit 3"})
	w.agent(w.Node(0), agent.Config{Host: host, Scripts: dir})
	w.expect("failed: "+role+"@"+host+"=failed", agent.ErrFailed, "exit status 3")(w.run(chain(start(role, host)), agent.Options{}))
	if got := w.output(); !slices.Equal(got, []string{"0 " + role + " START " + host, "start", "last"}) {
		t.Errorf("printed %q", got)
	}
}

func TestAgentRunsNothingOutsideItsDirectory(t *testing.T) {
	w := newWorld(t)
	outside := install(t, map[string]string{"OUT": "\necho outside"})
	dir := install(t, map[string]string{"DB": "\necho inside", "DOS": "\r\necho\r\n", "TEXT": "\n"})
	escape := must(filepath.Rel(dir, filepath.Join(outside, "OUT")))
	assert.OK(t, os.Symlink(escape, filepath.Join(dir, "LINK")), os.Symlink("DB", filepath.Join(dir, "ALIAS")), os.Chmod(filepath.Join(dir, "TEXT", "start"), 0o644))
	w.agent(w.Node(0), agent.Config{Host: "a", Scripts: dir})
	for role, want := range map[string]string{
		"../OUT": "cannot name a script", "/OUT": "cannot name a script", "..": "cannot name a script", ".": "cannot name a script",
		"LINK": "stay in the scripts directory", "DOS": "Windows line ends", "TEXT": "chmod +x", "db": `did you mean "DB/start"?`,
	} {
		w.expect(":", agent.ErrNotReady, want)(w.run(chain(start(role, "a")), agent.Options{}))
	}
	must(w.run(chain(start("ALIAS", "a")), agent.Options{}))
	if got := w.output(); !slices.Equal(got, []string{"inside"}) {
		t.Errorf("printed %q", got)
	}
}

func TestTimeoutEndsTheWholeProcessGroup(t *testing.T) {
	w := newWorld(t)
	dir := install(t, map[string]string{"DB": "\nexec 3<>alive\n(trap '' TERM; echo deaf; exec sleep 1000) &\nsleep 1000"})
	allEnded := lifeline(t, dir)
	w.agent(w.Node(0), agent.Config{Host: "a", Scripts: dir, Grace: 50 * time.Millisecond})
	for timeout := 200 * time.Millisecond; len(w.output()) == 0; timeout *= 4 { // until the script gets that far
		w.expect("failed: DB@a=timed out", agent.ErrFailed, "still running after")(w.run(chain(start("DB", "a")), agent.Options{Timeout: timeout}))
	}
	allEnded()
}

func TestDaemonOutlivesItsScriptAndMayGoOnWriting(t *testing.T) {
	w := newWorld(t)
	dir := install(t, map[string]string{"DB": "\n(exec 3>alive; read x <go; seq 100000 && touch wrote) &\necho started"})
	allEnded := lifeline(t, dir)
	assert.OK(t, syscall.Mkfifo(filepath.Join(dir, "DB", "go"), 0o600))
	w.agent(w.Node(0), agent.Config{Host: "a", Scripts: dir})
	w.expect("succeeded: DB@a=succeeded", nil)(w.run(chain(start("DB", "a")), agent.Options{}))
	assert.OK(t, os.WriteFile(filepath.Join(dir, "DB", "go"), []byte("\n"), 0))
	allEnded()
	if _, err := os.Stat(filepath.Join(dir, "DB", "wrote")); err != nil || !slices.Equal(w.output(), []string{"started"}) {
		t.Error("the daemon failed, or the script's output was lost:", err)
	}
}

func TestKilledAgentLosesItsCommand(t *testing.T) {
	w := newWorld(t)
	dir := install(t, map[string]string{"DB": "\nexec 3>alive\necho \"secret=$TROUPE_SECRET\"\nexec sleep 60"})
	allEnded := lifeline(t, dir)
	process := testproc.Start(t, append(w.Env(), "SCRIPTS="+dir)...)
	w.agent(w.Node(0), agent.Config{Host: "b", Handlers: w.handlers(succeed)})
	wait := w.background(t.Context(), chain(start("DB", "a"), start("API", "b")), agent.Options{Retries: 3})
	if e := w.await(agent.Printed); e.Text != "secret=" {
		t.Error("the script was given the cluster's secret")
	}
	w.listed("running: DB@a=running API@b=pending") // by the node that is about to go
	process.Kill()
	const want = "failed: DB@a=lost API@b=aborted"
	w.expect(want, agent.ErrFailed, "a: lost")(wait())
	w.listed(want)
	if w.expectRan(""); runtime.GOOS == "linux" {
		allEnded()
	}
}

// When the runner dies, DB@a and API@a are journalled. API@b finishes while there is no runner, and API@c is
// still running when the next one comes.
func TestKilledRunnerResumesAndRepeatsNothing(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	gates := map[string]chan struct{}{"API@b": make(chan struct{}), "API@c": make(chan struct{})}
	holding := make(chan struct{}, 2)
	handler := func(ctx context.Context, job agent.Job) error {
		if gate := gates[at(job)]; gate != nil {
			holding <- struct{}{}
			return hold(ctx, job, gate)
		}
		return nil
	}
	w.serve(handler)
	process := testproc.Start(t, w.Env()...)
	const halfway = ": DB@a=succeeded API@a=succeeded API@b=running API@c=running WEB@c=pending"
	id := w.listed("running" + halfway).ID
	<-holding
	<-holding
	process.Kill()
	close(gates["API@b"])
	w.listed("interrupted" + halfway)
	w.expect(":", agent.ErrBusy, id)(w.run(chain(start("DB", "c")), agent.Options{NoWait: true}))

	wait := w.background(t.Context(), shop(), agent.Options{Resume: true})
	if e := w.await(agent.Began); e.Run != id || !strings.Contains(e.Text, "3 to go") {
		t.Errorf("run %s began again as: %v", id, e)
	}
	w.await(agent.Finished)
	close(gates["API@c"])
	w.expect(allWell, nil)(wait())
	w.expectRan("API@a API@b API@c DB@a WEB@c")
	w.listed(allWell)
}
