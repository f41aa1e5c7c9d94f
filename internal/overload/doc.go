// Package overload has only tests: producers that outrun their consumers, and
// processes with far more to run than they have cores.
package overload
