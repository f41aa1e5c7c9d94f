//go:build !linux

package awake

func whileIdle(func() bool) {}

func core() uint32 { return 0 }

func offerCore() {}
