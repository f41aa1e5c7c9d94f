package agent_test

import (
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages/agent"
)

func TestRunCanBeAbortedAsSoonAsItsIDIsKnown(t *testing.T) {
	w := newWorld(t)
	w.serve(succeed)
	var aborting error
	status, err := w.run(shop(), agent.Options{Progress: func(e agent.Event) {
		if e.Kind == agent.Began {
			aborting = agent.Abort(t.Context(), w.Node(0), e.Run)
		}
	}})
	assert.OK(t, aborting)
	assert.Is(t, err, agent.ErrAborted)
	w.expectRan("")
	for _, id := range []string{status.ID, "", strings.Repeat("x", 2000)} {
		assert.Is(t, agent.Abort(t.Context(), w.Node(0), id), agent.ErrNoRun)
	}
}
