package history

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

func appended(id int64, began, ended time.Duration, outcome Outcome, list ...int64) *Op {
	return &Op{ID: id, Work: Ledger, Began: began, Ended: ended, Outcome: outcome, List: &List{Append: true, Caller: id, Length: len(list), Tail: list}}
}

func read(id int64, began, ended time.Duration, list ...int64) *Op {
	o := appended(id, began, ended, OK, list...)
	o.List.Append = false
	return o
}

func held(epoch uint64, born, turn time.Duration) *Op {
	return &Op{Work: Crown, Outcome: OK, Holder: &Holder{Epoch: epoch, Born: born, Turn: turn}}
}

func ran(run string, stage, host int, at time.Duration) *Op {
	return &Op{Work: Command, Node: string(rune('a' + host)), Process: host, Began: at, Ended: at + 1, Outcome: OK, Step: &Step{run, stage}}
}

func TestCheckFindsEachKindOfViolation(t *testing.T) {
	second := appended(2, 2, 3, OK, 2)
	second.List.Caller = 1
	for want, ops := range map[string][]*Op{
		"": {
			appended(1, 0, 1, OK, 1), appended(2, 2, 3, Unknown), read(3, 4, 5, 1), read(4, 6, 7, 1, 2), appended(5, 8, 9, Refused),
			held(1, 0, 5), held(2, 6, 7), ran("x", 0, 0, 0), ran("x", 0, 1, 0), ran("x", 1, 0, 2),
		},
		"a wrong answer":       {{Outcome: Wrong}},
		"two values":           {appended(1, 0, 1, OK, 1), appended(2, 2, 3, OK, 2)},
		"took effect twice":    {appended(1, 0, 5, OK, 1, 1)},
		"not delivered":        {appended(1, 0, 1, Refused), read(2, 2, 3, 1)},
		"nobody appended":      {read(2, 2, 3, 7)},
		"another's reply":      {appended(1, 0, 3, OK, 1), appended(2, 0, 3, OK, 1)},
		"not linearizable":     {appended(1, 0, 1, OK, 1), read(2, 2, 3)},
		"out of order":         {appended(1, 0, 1, Sent), second, read(3, 4, 5, 2, 1)},
		"two holders":          {held(1, 0, 7), held(2, 6, 8)},
		"lower epoch":          {held(2, 0, 5), held(1, 6, 8)},
		"ran twice":            {ran("x", 0, 0, 0), ran("x", 0, 0, 2)},
		"before those that it": {ran("x", 0, 0, 0), ran("x", 1, 0, 2), ran("x", 0, 1, 3)},
		"overlapped":           {ran("x", 0, 0, 0), ran("x", 0, 1, 0), ran("y", 0, 0, 2), ran("x", 1, 0, 4)},
		"a run succeeded":      {ran("x", 0, 0, 0), {Work: Plan, Outcome: OK, Ended: 9, Step: &Step{Run: "x"}}},
	} {
		found := Check(ops)
		if want == "" && len(found) > 0 || want != "" && (len(found) != 1 || !strings.Contains(found[0].What, want)) {
			t.Errorf("got %v, want %q", found, want)
		}
	}
}

// The list's checker searches nothing, so it is compared with one that does.
func TestListCheckerAgreesWithPorcupine(t *testing.T) {
	model := porcupine.Model{
		Init:  func() any { return []int64(nil) },
		Equal: func(a, b any) bool { return slices.Equal(a.([]int64), b.([]int64)) },
		Step: func(state, input, _ any) (bool, any) {
			list, o := state.([]int64), input.(*Op)
			if o.List.Append {
				list = append(slices.Clone(list), o.ID)
			}
			return o.Outcome != OK || slices.Equal(list, o.List.Tail), list
		},
	}
	verdicts := map[bool]int{}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var list []int64
		var ops []*Op
		var theirs []porcupine.Operation
		for id := range int64(6) {
			// An operation usually spans the moment at which it took effect.
			began := time.Duration(1000*id - random.Int64N(3000) + 100*random.Int64N(2)*random.Int64N(15))
			o := read(id, 12*began+time.Duration(id), 12*(began+time.Duration(random.Int64N(4000)))+time.Duration(6+id))
			if o.List.Append = random.IntN(3) > 0; o.List.Append {
				list = append(slices.Clone(list), id)
			}
			o.List.Length, o.List.Tail = len(list), list
			op := porcupine.Operation{Input: o, Call: int64(o.Began), Return: int64(o.Ended)}
			if o.List.Append && random.IntN(4) == 0 {
				o.Outcome, op.Return = Unknown, 1<<60
			}
			ops, theirs = append(ops, o), append(theirs, op)
		}
		want := porcupine.CheckOperations(model, theirs)
		if verdicts[want]++; (len(Check(ops)) == 0) != want {
			t.Fatalf("seed %d: porcupine says %v, and the checker %v", seed, want, Check(ops))
		}
	}
	if verdicts[true] < 100 || verdicts[false] < 100 {
		t.Fatalf("the histories were too much alike: %v", verdicts)
	}
}
