// Package layout has no code. Its tests hold the module's shape: which package
// may import which, that a program outside the checkout can use it, and that the
// docs point at what exists.
package layout
