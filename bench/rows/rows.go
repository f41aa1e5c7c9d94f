// Package rows holds Troupe's benchmarks, one file for each family of rows.
// They use only the public API and, unless the work says otherwise, the default Config.
package rows

import (
	"slices"

	"github.com/troupe-go/troupe/bench/compare"
	"github.com/troupe-go/troupe/bench/measure"
)

// Suite returns every row, and the workers that the rows start.
func Suite() measure.Suite {
	return measure.Suite{
		Peer: "troupe",
		Rows: slices.Concat(actorRows(), objectRows(), taskRows(), clusterRows(), durableRows(),
			valueRows(), refRows(), spreadRows(), externalRows(), commandRows()),
		Workers: map[string]measure.Worker{
			countersWorker: serveCounters, nodeWorker: serveNode, durableWorker: serveDurable,
			natsWorker: serveNATS, commandWorker: serveCommand,
		},
	}
}

var (
	protoActor = compare.GoPeer("protoactor")
	ray        = compare.Ray()
)

// Targets gives each row's peer, and how many times better than it Troupe aims to be.
var Targets = map[string]compare.Target{
	"call-sync":        {Peer: protoActor, First: 1.8, Final: 3},
	"call-64":          {Peer: protoActor, First: 2.5, Final: 4},
	"call-1024":        {Peer: protoActor, First: 3, Final: 5},
	"call-struct":      {Peer: protoActor},
	"call-64k":         {Peer: protoActor, Final: 2},
	"call-1000-actors": {Peer: protoActor},
	"tell":             {Peer: protoActor, First: 2.4, Final: 4},
	"local-call-sync":  {Peer: protoActor, First: 4, Final: 8.5},
	"local-tell":       {Peer: protoActor, First: 1.4, Final: 2.7},
	"spawn":            {Peer: protoActor, First: 1, Final: 2},
	"idle-actor":       {Peer: protoActor, First: 1, Final: 2},

	"value-16b":     {Peer: protoActor, Final: 2},
	"value-text":    {Peer: protoActor, Final: 2},
	"value-nested":  {Peer: protoActor, Final: 2},
	"value-map":     {Peer: protoActor, Final: 2},
	"value-strings": {Peer: protoActor, Final: 2},
	"value-structs": {Peer: protoActor, Final: 2},
	"value-1m":      {Peer: protoActor, Final: 2},
	"call-deadline": {Peer: protoActor, Final: 2},
	"call-nested":   {Peer: protoActor, Final: 2},
	"many-to-many":  {Peer: protoActor, Final: 2},
	"local-nested":  {Peer: protoActor, Final: 2},
	"local-ring":    {Peer: protoActor, Final: 2},
	"local-tree":    {Peer: protoActor, Final: 2},
	"local-tree-1m": {Peer: protoActor, Final: 2},
	"spawn-named":   {Peer: protoActor, Final: 2},
	"latency-20k":   {Peer: protoActor, Final: 2},
	"latency-half":  {Peer: protoActor, Final: 2},
	"latency-bulk":  {Peer: protoActor, Final: 2},

	"call-pipelined": {Peer: ray, Final: 100},
	"lookup":         {Peer: ray, Final: 100},
	"put-get-small":  {Peer: ray, Final: 500},
	"put-large":      {Peer: ray, Final: 2},
	"spill":          {Peer: ray, Final: 2},

	"start":              {Peer: ray, Final: 40},
	"task-sync":          {Peer: ray, Final: 12},
	"task-fanout":        {Peer: ray, Final: 100},
	"task-chain":         {Peer: ray, Final: 25},
	"stream":             {Peer: ray, Final: 100},
	"transfer":           {Peer: ray, Final: 1},
	"transfer-plaintext": {Peer: ray, Final: 2},
	"recover":            {Peer: ray, Final: 15},

	"durable-64": {Peer: compare.OwnRow("swap-loop"), Final: 10},
}
