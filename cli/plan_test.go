package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/cli"
)

const shop = "../stages/ambari/testdata/shop/"

var shopFlags = []string{"--rules", shop + "rules.json", "--blueprint", shop + "blueprint.json", "--cluster", shop + "cluster.json"}

func execute(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := cli.New()
	root.SetOut(&out)
	root.SetErr(&errOut)
	root.SetArgs(args)
	err = root.Execute()
	return filepath.ToSlash(out.String()), errOut.String(), err
}

func TestPlanningCommands(t *testing.T) {
	for args, want := range map[string]string{
		"plan start --service DB --json":                               `{"stages":[[{"role":"DB","command":"START","hosts":["d1"]}]]}`,
		"plan STOP --derive --service DB --with-dependents":            "3      DB    STOP",
		"plan START --service WEB --with-dependencies":                 "1      CACHE",
		"plan service-check":                                           "DB_SERVICE_CHECK",
		"plan START --dot":                                             "n2 -> n3;",
		"plan START --mermaid --eager":                                 "n2done --> n3",
		"plan START --eager":                                           "CACHE-START, DB-START",
		"plan START --success-factor WEB=0.5":                          "f1, f2 (1 must succeed)",
		"plan CUSTOM_COMMAND --custom DRAIN":                           "CUSTOM_COMMAND DRAIN",
		"why WEB-START":                                                "WEB-START is in stage 3 of 3.\n  WEB-START waits for API-START (stage 2)\n      " + shop + "rules.json:4, general_deps\n",
		"why WEB-START --service WEB,DB":                               "API-START (not in this plan)",
		"why API-START":                                                "also waits for CACHE-START (stage 1)",
		"why DB-start DB-STOP --derive":                                "nothing in this plan.\n\nDB-STOP is in stage 3",
		"why DB_SERVICE_CHECK-SERVICE_CHECK --smoke-test --service DB": "stage 1 of 1",
		"lint --strict":                                                "0 errors, 0 warnings",
	} {
		if out, errOut, err := execute(append(strings.Fields(args), shopFlags...)...); err != nil || errOut != "" || !strings.Contains(out, want) {
			t.Errorf("%s: %v\n%s%s", args, err, out, errOut)
		}
	}
}

func TestPlanningMistakes(t *testing.T) {
	for args, want := range map[string]string{
		"plan":                            "takes one command: INSTALL",
		"plan STARTT":                     `did you mean "START"`,
		"plan START --json --dot":         "[dot json]",
		"plan START --with-dependents":    "choose at least one",
		"plan START --success-factor WEB": "not ROLE=SHARE",
		"plan START --rules missing.json": "missing.json: ",
		"plan START --stack missing":      "missing: ",
		"plan CUSTOM_COMMAND":             "give both",
		"why WEB":                         "not ROLE-COMMAND",
		"why WBE-START":                   `did you mean "WEB-START"`,
	} {
		if out, errOut, err := execute(append(strings.Fields(args), shopFlags...)...); err == nil || out != "" || !strings.Contains(errOut, want) {
			t.Errorf("%s: %v\n%s%s", args, err, out, errOut)
		}
	}
}

func TestWarningsFailOnlyStrictLint(t *testing.T) {
	extra := filepath.Join(t.TempDir(), "extra.json")
	run := func(rules, args string) (string, string, error) {
		if err := os.WriteFile(extra, []byte(rules), 0o600); err != nil {
			t.Fatal(err)
		}
		return execute(append(append(strings.Fields(args), "--rules", extra), shopFlags...)...)
	}
	const doubtful = `{"general_deps": {}, "later": {}}`
	if out, errOut, err := run(doubtful, "plan START --json"); err != nil || !strings.HasPrefix(out, "{") || !strings.HasPrefix(errOut, "warning: ") {
		t.Errorf("plan: %v\n%s%s", err, out, errOut)
	}
	if out, _, err := run(doubtful, "lint"); err != nil || !strings.Contains(out, "0 errors, 1 warning\n") {
		t.Errorf("lint: %v\n%s", err, out)
	}
	if _, _, err := run(doubtful, "lint --strict"); err == nil {
		t.Error("lint --strict passed a warning")
	}
	if out, _, err := run(`{"general_deps": {"DB-START": ["WEB-START"]}}`, "lint"); err == nil || !strings.Contains(out, "API-START -> DB-START -> WEB-START -> API-START") {
		t.Errorf("lint of a cycle: %v\n%s", err, out)
	}
}
