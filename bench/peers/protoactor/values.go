package main

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe-go/troupe/bench/workload"
)

// These are ready-made generated messages with fields of the same types as the
// workload's values, so they cost what a user's own messages would.
type (
	record     = typepb.Field
	table      = typepb.Type
	stringList = fieldmaskpb.FieldMask
	stringMap  = errdetails.ErrorInfo
)

type call = workload.Call[*actor.PID]

func newRecord(r workload.Record) *record {
	return &record{
		Number: r.ID, OneofIndex: r.Shard, Packed: r.Urgent,
		Name: r.User, TypeUrl: r.Path, JsonName: r.Agent, DefaultValue: r.Note,
	}
}

func recordWeight(m *record) int {
	return workload.Record{
		ID: m.Number, Shard: m.OneofIndex, Urgent: m.Packed,
		User: m.Name, Path: m.TypeUrl, Agent: m.JsonName, Note: m.DefaultValue,
	}.Weight()
}

func tableWeight(m *table) int {
	n := workload.Table{Name: m.Name, Tags: m.Oneofs, Source: &workload.Source{File: m.SourceContext.FileName}}.Weight()
	for _, r := range m.Fields {
		n += recordWeight(r)
	}
	return n
}

func (c *counters) sending(message any) call {
	return func(_ context.Context, pid *actor.PID) (int, error) { return c.call(pid, message) }
}

func (c *counters) Text(s string) call           { return c.sending(wrapperspb.String(s)) }
func (c *counters) Strings(all []string) call    { return c.sending(&stringList{Paths: all}) }
func (c *counters) Map(m map[string]string) call { return c.sending(&stringMap{Metadata: m}) }

func (c *counters) Table(t workload.Table) call {
	m := &table{Name: t.Name, Oneofs: t.Tags, SourceContext: &sourcecontextpb.SourceContext{FileName: t.Source.File}}
	for _, r := range t.Records {
		m.Fields = append(m.Fields, newRecord(r))
	}
	return c.sending(m)
}
