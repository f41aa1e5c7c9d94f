package ambari_test

import (
	"fmt"
	"log"
	"os"

	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/ambari"
)

func ExampleLoad() {
	cluster, err := ambari.Load(ambari.Files{
		Rules:     []string{"testdata/shop/rules.json"},
		Blueprint: "testdata/shop/blueprint.json",
		Template:  "testdata/shop/cluster.json",
	})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := cluster.Plan(ambari.Request{Command: stages.Stop, Derive: true})
	if err != nil {
		log.Fatal(err)
	}
	if err := plan.WriteTable(os.Stdout, stages.Staged); err != nil {
		log.Fatal(err)
	}
	// Output:
	// STAGE  ROLE   COMMAND  HOSTS
	// 1      WEB    STOP     f1, f2
	// 2      API    STOP     f1, f2
	// 3      CACHE  STOP     d1
	// 3      DB     STOP     d1
}

func ExampleLint() {
	findings := ambari.Lint(ambari.Files{Rules: []string{"testdata/shop/rules.json"}, Blueprint: "testdata/shop/blueprint.json"})
	fmt.Println(len(findings), "findings")
	// Output: 0 findings
}

// Nodes gives a request's commands before they are put in order.
func ExampleCluster_Nodes() {
	cluster, err := ambari.Load(ambari.Files{Rules: []string{"testdata/shop/rules.json"}, Blueprint: "testdata/shop/blueprint.json"})
	if err != nil {
		log.Fatal(err)
	}
	nodes, err := cluster.Nodes(ambari.Request{Command: stages.Restart, Services: []string{"DB"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nodes[0].Step(), nodes[0].Hosts)
	// Output: DB-RESTART [data]
}
