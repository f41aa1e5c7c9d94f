// Package assert has the checks that the tests of every package share. One that
// fails ends the test, so call them from the test's goroutine.
package assert

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds a wait. Only a failing test uses it up.
const patience = 40 * time.Second

// Must returns v, or panics with err. Any goroutine may call it.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// ErrOf returns the error of a call, and drops its result.
func ErrOf[T any](_ T, err error) error { return err }

// OK checks that there is no error.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Equal checks a value, which what describes.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Is checks that err matches every one of want.
func Is(t testing.TB, err error, want ...error) {
	t.Helper()
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

// Says checks that a string or an error has every one of texts in it.
func Says(t testing.TB, got any, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got == nil || !strings.Contains(fmt.Sprint(got), text) {
			t.Fatalf("%q is missing from:\n%v", text, got)
		}
	}
}

// Receive returns the next value of a channel.
func Receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("nothing came in %v", patience)
	}
	return v
}

// Together runs fn on n goroutines, and checks that none returns an error.
func Together(t testing.TB, n int, fn func(i int) error) {
	t.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = fn(i) })
	}
	wg.Wait()
	for _, err := range errs {
		OK(t, err)
	}
}

// Noise returns the same n bytes each time, of which no two stretches are alike.
func Noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}
