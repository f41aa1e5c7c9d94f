//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/troupe-go/troupe/examples/internal/exampletest"
	"github.com/troupe-go/troupe/internal/assert"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// sequential is the plain count that the program must match.
func sequential(t *testing.T, root string) map[string]int {
	totals := map[string]int{}
	assert.OK(t, filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		if bytes.Contains(text[:min(len(text), 8000)], []byte{0}) {
			return err
		}
		for _, word := range strings.FieldsFunc(string(text), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M) }) {
			if len(word) <= 256 {
				totals[strings.ToLower(word)]++
			}
		}
		return err
	}))
	return totals
}

func oddTree(t *testing.T) string {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var mixed strings.Builder
	for pieces := []string{"a", "Z", "é", "e\u0301", "世", "𐐀", "。", " ", "\xff", "\xe4\xb8"}; mixed.Len() < 6*batchSize; {
		mixed.WriteString(pieces[rng.IntN(len(pieces))])
	}
	for name, text := range map[string]string{
		"a": "no newline", "b": "Newline\r\n", "empty": "", "binary": "hidden\x00", "odd \n name": "odd",
		"mixed": mixed.String(), "endless": "before " + strings.Repeat("世", batchSize) + " after",
		"edge": strings.Repeat("x", maxWord) + " " + strings.Repeat("y", maxWord+1),
	} {
		assert.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	assert.OK(t, os.Symlink(dir, filepath.Join(dir, "loop")))
	assert.OK(t, os.Symlink("nowhere", filepath.Join(dir, "dangling")))
	assert.OK(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	return dir
}

func wantEmpty(t *testing.T, home string) {
	t.Helper()
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v %v", left, err)
	}
}

func TestMatchesASequentialCount(t *testing.T) {
	t.Parallel()
	source, err := findRoot(t.Context(), nil)
	assert.OK(t, err)
	for name, dir := range map[string]string{"source": filepath.Join(source, "encoding"), "odd": oddTree(t), "empty": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
			assert.OK(t, os.Symlink(dir, link))
			cmd := exampletest.Command(t, home, "-top", "1000000", link)
			var stderr strings.Builder
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			if err != nil || strings.Contains(stderr.String(), "\r") || !bytes.Contains(out, []byte("MB/s")) {
				t.Fatalf("%v, with this on standard error: %q", err, &stderr)
			}
			got, previous := map[string]int{}, 1<<30
			for line := range strings.Lines(string(out)) {
				var n int
				var word string
				if _, err := fmt.Sscan(line, &n, &word); err == nil && len(strings.Fields(line)) == 2 {
					if n > previous {
						t.Fatalf("%q is out of order", line)
					}
					got[word], previous = n, n
				}
			}
			if want := sequential(t, dir); !maps.Equal(got, want) {
				t.Errorf("the counts differ: %d distinct words, want %d", len(got), len(want))
			}
			wantEmpty(t, home)
		})
	}
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{"no such file": {filepath.Join(t.TempDir(), "missing")}, "usage": {"a", "b"}} {
		if out, err := exampletest.Command(t, t.TempDir(), args...).CombinedOutput(); err == nil || !bytes.Contains(out, []byte(want)) {
			t.Errorf("%q gave %v: %s", args, err, out)
		}
	}
}

func TestUnreadableFileSpoilsNoOther(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	assert.OK(t, os.WriteFile(filepath.Join(dir, "good"), []byte("counted"), 0o600))
	// A path past the system's limit cannot be opened, even by root.
	root, err := os.OpenRoot(dir)
	assert.OK(t, err)
	defer root.Close()
	assert.OK(t, root.MkdirAll(strings.Repeat(strings.Repeat("d", 200)+"/", 25), 0o700))
	out, err := exampletest.Command(t, t.TempDir(), dir).CombinedOutput()
	if err == nil || !bytes.Contains(out, []byte("1  counted")) || !bytes.Contains(out, []byte("could not be read")) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// A sparse file that takes far longer to count than the test waits.
	dir := t.TempDir()
	huge := filepath.Join(dir, "huge")
	assert.OK(t, os.WriteFile(huge, bytes.Repeat([]byte("word "), sniffSize), 0o600))
	assert.OK(t, os.Truncate(huge, 100<<30))
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			home := t.TempDir()
			cmd := exampletest.Command(t, home, dir)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			pipe, err := cmd.StderrPipe()
			assert.OK(t, err)
			assert.OK(t, cmd.Start())
			stderr := bufio.NewReader(pipe)
			if line, err := stderr.ReadString('\n'); err != nil {
				t.Fatalf("%q: %v", line, err)
			}
			target := cmd.Process.Pid
			if sig == syscall.SIGINT {
				target = -target // a terminal signals the whole group
			}
			assert.OK(t, syscall.Kill(target, sig))
			rest, err := io.ReadAll(stderr) // every worker holds the pipe until it ends
			assert.OK(t, err)
			if _ = cmd.Wait(); sig == syscall.SIGINT && (cmd.ProcessState.ExitCode() != 130 || !bytes.Contains(rest, []byte("interrupted"))) {
				t.Errorf("%v: %s", cmd.ProcessState, rest)
			}
			wantEmpty(t, home)
		})
	}
}
