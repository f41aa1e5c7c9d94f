package actors_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

var check, wantText, together = assert.OK, assert.Says, assert.Together

func errOf[T any](v T, err error) error                          { return assert.ErrOf(v, err) }
func await[T any](t *testing.T, c <-chan T) T                    { return assert.Receive(t, c) }
func equal[T comparable](t *testing.T, what string, got, want T) { assert.Equal(t, what, got, want) }
