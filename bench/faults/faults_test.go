//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

func TestShortCampaignFindsNoViolation(t *testing.T) {
	if !*long {
		t.Skip("it waits out leases and elections: run it with -long")
	}
	var out bytes.Buffer
	err := command(t.Context(), strings.Fields("-seed 1 -seeds 2 -parallel 2 -duration 12s"), &out)
	if err != nil || !regexp.MustCompile(`\n[1-9]\d\d+ operations \([1-9]\d\d+ succeeded\), ([5-9]|\d\d) faults, 0 violations\n$`).Match(out.Bytes()) {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestScheduleDependsOnlyOnTheSeedAndHasEveryKind(t *testing.T) {
	t.Parallel()
	describe := func(seed uint64, arrangement string) (lines []string) {
		c := &campaign{options: options{seed: seed, arrangement: arrangement, duration: 90 * time.Second}}
		c.plan(func(_, _ string) {}, "")
		for _, e := range c.schedule() {
			lines = append(lines, fmt.Sprint(&e, " ", e.at, e.length))
		}
		return lines
	}
	for _, arrangement := range []string{embedded, external} {
		first := describe(7, arrangement)
		if !slices.Equal(first, describe(7, arrangement)) || slices.Equal(first, describe(8, arrangement)) {
			t.Errorf("the %s schedule does not follow its seed", arrangement)
		}
		for _, name := range faultNames() {
			has := slices.ContainsFunc(first, func(line string) bool { return strings.HasPrefix(line, name+" ") })
			if want := arrangement == external || name != "split-store"; has != want {
				t.Errorf("the %s schedule has %s: %v", arrangement, name, has)
			}
		}
	}
}

func TestSabotagesStillFitTheSource(t *testing.T) {
	t.Parallel()
	for name, e := range sabotages {
		if _, _, err := e.apply(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var long = flag.Bool("long", false, "run a short campaign in each arrangement, and others with a mechanism switched off")

func TestCheckerCatchesEachSabotage(t *testing.T) {
	if !*long {
		t.Skip("it builds the nodes three more times: run it with -long")
	}
	for name, c := range map[string]struct{ flags, want string }{
		// A repeat needs a call to run while only its reply is stalled, and a short run's faults overlap too much for that.
		"deduplication": {"-faults one-way -lease 8s -duration 30s", "one append took effect twice"},
		"fencing":       {"-faults isolate -lease 2s", "two holders of a name acknowledged at once"},
		"registration":  {"-faults slow", "while a live node held its handle"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", t.TempDir())
			var out bytes.Buffer
			// A seed fixes the faults, and not what they catch midway.
			for seed := 1; !strings.Contains(out.String(), c.want); seed += 2 {
				err := command(t.Context(), strings.Fields(fmt.Sprint("-duration 8s ", c.flags, " -without ", name, " -seed ", seed)), &out)
				if seed > 10 || err != nil && !errors.Is(err, errViolated) {
					t.Fatalf("%v\n%s", err, &out)
				}
			}
			t.Log(&out)
		})
	}
}

func TestTrendTellsGrowthFromWarmingUp(t *testing.T) {
	for want, samples := range map[bool][]int{true: {10, 50, 100, 104, 97, 180, 101, 99}, false: {100, 110, 120, 130, 140, 150, 160, 170}} {
		if got := (&trend{slack: 2, samples: samples}).flat(); got != want {
			t.Errorf("%v is flat: %v", samples, got)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-faults kill,drop": `"drop"`, "-arrangement mesh": `"mesh"`, "-seeds 0": "-seeds", "-soak": "-duration", "-without leases": `"leases"`, "7": `"7"`,
	} {
		if err := command(t.Context(), strings.Fields(args), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
