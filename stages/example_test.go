package stages_test

import (
	"fmt"
	"log"
	"os"

	"github.com/troupe-go/troupe/stages"
)

var (
	db  = stages.Step{Role: "DB", Command: stages.Start}
	api = stages.Step{Role: "API", Command: stages.Start}
	web = stages.Step{Role: "WEB", Command: stages.Start}
)

// shop starts WEB and DB. WEB waits for DB through API, which is not in the request.
func shop() *stages.Plan {
	plan, err := stages.NewPlan(
		[]stages.Rule{{Blocked: web, Blocker: api}, {Blocked: api, Blocker: db}},
		[]stages.Node{
			{Role: "WEB", Command: stages.Start, Hosts: []string{"w1", "w2"}},
			{Role: "DB", Command: stages.Start, Hosts: []string{"d1"}},
		})
	if err != nil {
		log.Fatal(err)
	}
	return plan
}

func ExampleNewPlan() {
	plan, err := stages.NewPlan(
		[]stages.Rule{{Blocked: web, Blocker: db}},
		[]stages.Node{
			{Role: "WEB", Command: stages.Start, Hosts: []string{"w1", "w2"}},
			{Role: "CACHE", Command: stages.Start, Hosts: []string{"w1"}},
			{Role: "DB", Command: stages.Start, Hosts: []string{"d1"}},
		})
	if err != nil {
		log.Fatal(err)
	}
	if err := plan.WriteTable(os.Stdout, stages.Staged); err != nil {
		log.Fatal(err)
	}
	// Output:
	// STAGE  ROLE   COMMAND  HOSTS
	// 1      CACHE  START    w1
	// 1      DB     START    d1
	// 2      WEB    START    w1, w2
}

func ExamplePlan_Why() {
	chain, _ := shop().Why(web)
	for _, rule := range chain {
		fmt.Println(rule)
	}
	// Output:
	// WEB-START waits for API-START
	// API-START waits for DB-START
}

func ExamplePlan_Schedule() {
	for s := shop().Schedule(stages.Eager); !s.Done(); {
		for _, task := range s.Next() {
			fmt.Println(task.Node.Step(), "on", task.Host)
			if err := s.Finish(task, true); err != nil {
				log.Fatal(err)
			}
		}
	}
	// Output:
	// DB-START on d1
	// WEB-START on w1
	// WEB-START on w2
}

func ExamplePlan_WriteMermaid() {
	if err := shop().WriteMermaid(os.Stdout, stages.Staged); err != nil {
		log.Fatal(err)
	}
	// Output:
	// flowchart LR
	//   subgraph stage1 ["Stage 1"]
	//     n0["DB-START<br/>d1"]
	//   end
	//   subgraph stage2 ["Stage 2"]
	//     n1["WEB-START<br/>2 hosts"]
	//   end
	//   n0 --> n1
}

func ExampleDerive() {
	rules, _ := stages.Derive(nil, []stages.Service{
		{Name: "SHOP", Roles: []string{"WEB"}, Requires: []string{"STORE"}},
		{Name: "STORE", Roles: []string{"DB"}},
	})
	for _, rule := range rules {
		fmt.Println(rule)
	}
	// Output:
	// WEB-START waits for DB-START (derived: SHOP requires STORE)
	// DB-STOP waits for WEB-STOP (derived: WEB-START waits for DB-START)
}

func ExampleCycles() {
	fmt.Println(stages.Cycles([]stages.Rule{{Blocked: web, Blocker: db}, {Blocked: db, Blocker: web}})[0])
	// Output:
	// cycle DB-START -> WEB-START -> DB-START; remove or reverse one of its rules:
	//   DB-START waits for WEB-START
	//   WEB-START waits for DB-START
}

func ExamplePlan_Stages() {
	plan := shop()
	for i, stage := range plan.Stages() {
		for _, node := range stage {
			fmt.Println(i, node.Step(), "needs", node.Quorum(), "of", node.Hosts)
		}
	}
	fmt.Println(plan.Stage(web))
	fmt.Println(plan.Blockers(web)[0].Step())
	// Output:
	// 0 DB-START needs 1 of [d1]
	// 1 WEB-START needs 2 of [w1 w2]
	// 1 true
	// DB-START
}

// A plan whose rules are written differently, but mean the same, has the same digest.
func ExamplePlan_Digest() {
	direct, _ := stages.NewPlan([]stages.Rule{{Blocked: web, Blocker: db}}, []stages.Node{
		{Role: "DB", Command: stages.Start, Hosts: []string{"d1"}},
		{Role: "WEB", Command: stages.Start, Hosts: []string{"w2", "w1"}},
	})
	fmt.Println(direct.Digest() == shop().Digest())
	// Output: true
}

func ExamplePlan_WriteJSON() {
	if err := shop().WriteJSON(os.Stdout, stages.Staged); err != nil {
		log.Fatal(err)
	}
	// Output: {"stages":[[{"role":"DB","command":"START","hosts":["d1"]}],[{"role":"WEB","command":"START","hosts":["w1","w2"]}]]}
}

func ExamplePlan_WriteDOT() {
	if err := shop().WriteDOT(os.Stdout, stages.Staged); err != nil {
		log.Fatal(err)
	}
	// Output:
	// digraph plan {
	//   rankdir=LR;
	//   node [shape=box];
	//   subgraph cluster_1 {
	//     label="Stage 1";
	//     n0 [label="DB-START\nd1"];
	//   }
	//   subgraph cluster_2 {
	//     label="Stage 2";
	//     n1 [label="WEB-START\n2 hosts"];
	//   }
	//   n0 -> n1;
	// }
}

func ExampleSchedule_Failed() {
	s := shop().Schedule(stages.Staged)
	if err := s.Finish(s.Next()[0], false); err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Done(), s.Failed()[0].Step())
	// Output: true DB-START
}

func ExampleSelect() {
	services := []stages.Service{{Name: "SHOP", Roles: []string{"WEB"}}, {Name: "STORE", Roles: []string{"DB"}}, {Name: "MAIL"}}
	fmt.Println(stages.Select([]stages.Rule{{Blocked: web, Blocker: db}}, services, []string{"SHOP"}, stages.WithDependencies))
	// Output: [SHOP STORE] <nil>
}

// WEB starts after DB and also stops after it, so it is left running with no database.
func ExampleContradictions() {
	stop := stages.Rule{Blocked: stages.Step{Role: "WEB", Command: stages.Stop}, Blocker: stages.Step{Role: "DB", Command: stages.Stop}}
	found, _ := stages.Contradictions([]stages.Rule{{Blocked: web, Blocker: db}, stop}, []string{"WEB", "DB"})
	for c := range found {
		fmt.Println(c.Start, c.Stop)
	}
	// Output: [WEB-START waits for DB-START] [WEB-STOP waits for DB-STOP]
}

func ExampleParseStep() {
	step, err := stages.ParseStep("NAMENODE-START")
	fmt.Println(step.Role, step.Command, err)
	fmt.Println(stages.ParseCommand("STOP"))
	// Output:
	// NAMENODE START <nil>
	// STOP <nil>
}
