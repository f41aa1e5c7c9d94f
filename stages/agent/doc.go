// Package agent carries out the plans of package stages on real hosts.
//
// [Start] makes a node the agent of a host: one named actor, which runs Go handlers or the executables
// DIR/ROLE/command and nothing else. [Run] takes a plan through the agents from any node. [Runs] lists the
// cluster's runs, and [Abort] ends one.
//
// A run holds its hosts from before its first command until after its last, so two runs never overlap on a
// host. A command belongs to its agent, and goes on if the runner dies. With a durable control store the run
// is journalled, and [Options.Resume] takes it up without repeating what finished.
package agent
