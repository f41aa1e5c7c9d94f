package history

import (
	"cmp"
	"slices"
)

// The shape of every plan: each stage has one role, on this many hosts.
const (
	Stages        = 3
	HostsPerStage = 2
)

// plans checks the commands that agents ran against the plan's order, and against
// what the runners were told.
func (c *checker) plans(ops []*Op) {
	slices.SortFunc(ops, func(a, b *Op) int { return cmp.Compare(a.Began, b.Began) })
	runs := map[string]*[Stages][]*Op{}
	type visit struct {
		process int
		run     string
	}
	last, left := map[int]*Op{}, map[visit]*Op{}
	for _, o := range ops {
		if o.Work != Command {
			continue
		}
		s := o.Step
		if runs[s.Run] == nil {
			runs[s.Run] = new([Stages][]*Op)
		}
		run := runs[s.Run]
		if i := slices.IndexFunc(run[s.Stage], func(p *Op) bool { return p.Node == o.Node }); i >= 0 {
			c.report("a command ran twice", run[s.Stage][i], o)
		}
		if run[s.Stage] = append(run[s.Stage], o); s.Stage > 0 && succeeded(run[s.Stage-1], o) < HostsPerStage {
			c.report("a command started before those that it waits for had succeeded", append(slices.Clone(run[s.Stage-1]), o)...)
		}
		if before := last[o.Process]; before != nil && before.Step.Run != s.Run {
			left[visit{o.Process, before.Step.Run}] = before
			if earlier := left[visit{o.Process, s.Run}]; earlier != nil {
				c.report("two runs overlapped on a host", earlier, before, o)
			} else if before.Ended > o.Began {
				c.report("two runs overlapped on a host", before, o)
			}
		}
		last[o.Process] = o
	}
	for _, o := range ops {
		if o.Work == Plan && o.Outcome == OK {
			if run := runs[o.Step.Run]; run == nil || succeeded(run[Stages-1], &Op{Began: o.Ended}) < HostsPerStage {
				c.report("a run succeeded before all of its commands had", o)
			}
		}
	}
}

// succeeded counts the commands that had succeeded when next began.
func succeeded(commands []*Op, next *Op) (n int) {
	for _, o := range commands {
		if o.Outcome == OK && o.Ended <= next.Began {
			n++
		}
	}
	return n
}
