// Package state shows what a cluster is doing: its nodes, actors, tasks, objects
// and failures. The command and the dashboard are built on it.
//
// Every function asks all nodes at once. One that does not answer within
// 750 ms, or more for a long page, is named in the result, and holds up nothing
// else.
package state
