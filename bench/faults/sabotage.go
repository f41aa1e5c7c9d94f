//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/troupe-go/troupe"

// edit changes one place in Troupe's source.
type edit struct{ file, old, new string }

// sabotages each switch off one mechanism. They are applied as the nodes' program
// is compiled, so that the library has no switch for them.
var sabotages = map[string]edit{
	// A durable actor takes a call that was sent again for a new one.
	"deduplication": {"actors/engine/session.go", "if s == nil || s.Route != route || seq > s.executed {", "if true {"},
	// A node acts for its names though its lease has run out.
	"fencing": {"registry/renew.go", "return int64(r.now()) < r.hold.expiry.Load()", "return r.hold.expiry.Load() > 0"},
	// An owner grants a borrow, and does not count it.
	"registration": {"objects/refcount/loans.go", "r.lendTo(from)", ""},
}

func sabotageNames() []string { return slices.Sorted(maps.Keys(sabotages)) }

// apply returns the file's path, and its text with the edit made.
func (e edit) apply(ctx context.Context) (path, text string, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", "", fmt.Errorf("finding Troupe's source, which -without needs: %w", err)
	}
	path = filepath.Join(strings.TrimSpace(string(root)), e.file)
	source, err := os.ReadFile(path)
	if n := strings.Count(string(source), e.old); err == nil && n != 1 {
		err = fmt.Errorf("%s has %q %d times, not once: mend the table of sabotages", e.file, e.old, n)
	}
	return path, strings.Replace(string(source), e.old, e.new, 1), err
}

// sabotage builds this program with a mechanism switched off.
func sabotage(ctx context.Context, name string) (program string, remove func(), err error) {
	e, ok := sabotages[name]
	if !ok {
		return "", nil, fmt.Errorf("-without is one of %s, not %q", strings.Join(sabotageNames(), ", "), name)
	}
	path, text, err := e.apply(ctx)
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "troupe-sabotage-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { os.RemoveAll(dir) }
	program, edited, overlay := filepath.Join(dir, "faults"), filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: edited}}) // strings always encode
	if err = os.WriteFile(edited, []byte(text), 0o600); err == nil {
		err = os.WriteFile(overlay, replace, 0o600)
	}
	if err == nil {
		build := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", program, module+"/bench/faults")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		remove()
		return "", nil, fmt.Errorf("building nodes without %s: %w", name, err)
	}
	return program, remove, nil
}
