//go:build !linux

package awake

func whileIdle(func() bool) {}
