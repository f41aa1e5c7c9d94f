package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/examples/internal/exampletest"
	"github.com/troupe-go/troupe/internal/assert"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestMoneyAddsUpThroughCrashes(t *testing.T) {
	t.Parallel()
	out, log, err := exampletest.Run(t, "-kills=2", "-lease=1s")
	if err != nil || strings.Count(out, "SIGKILL") != 2 || !strings.Contains(out, " 0 failed") || !strings.Contains(out, "audit passed") {
		t.Errorf("%v, after printing:\n%s%s", err, out, log)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for arg, want := range map[string]string{"-kills=-1": "-kills is -1", "-lease=1ms": "-lease is 1ms", "-port=70000": "another -port", "x": `argument "x"`} {
		if _, log, err := exampletest.Run(t, arg); err == nil || !strings.Contains(log, want) {
			t.Errorf("%s gave %v: %s", arg, err, log)
		}
	}
}

func TestServe(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	cmd := exampletest.Command(t, home, "-serve", "-lease=1s")
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	assert.OK(t, err)
	assert.OK(t, cmd.Start())
	out := bufio.NewReader(stdout)
	var pids [workers]int
	for i := range pids {
		_, err = fmt.Fscanf(out, "%s is process %d\n", new(string), &pids[i])
		assert.OK(t, err)
	}
	var url string
	_, err = fmt.Fscanf(out, "serving on %s", &url)
	assert.OK(t, err)

	const rent = `{"from":"ada","to":"bob","amount":150}`
	const tooMuch = `{"from":"bob","to":"ada","amount":200}`
	play(t, url, []exchange{
		{"GET /accounts/ada", "", 200, `"balance":0,`},
		{"POST /accounts/ada/deposit", `{"amount":500}`, 200, `"balance":500,`},
		{"POST /accounts/ada/withdraw", `{"amount":100}`, 200, `"balance":400,`},
		{"POST /accounts/ada/withdraw", `{"amount":401}`, 422, "insufficient funds"},
		{"PUT /transfers/rent", rent, 200, rent},
		{"PUT /transfers/big", tooMuch, 422, "under a new id"},
		{"POST /accounts/bob/deposit", `{"amount":50}`, 200, `"balance":200,`},
		{"POST /accounts/a.*%20%3E%2F%C3%A9/deposit", `{"amount":7}`, 200, `"balance":7,`},

		{"POST /accounts/ada/deposit", "", 400, "send JSON like"},
		{"POST /accounts/ada/deposit", `{"amount":-5}`, 400, "amount is -5"},
		{"POST /accounts/ada/deposit", `{"amount":1000000001}`, 400, "from 1 to"},
		{"POST /accounts/ada/deposit", `{"amount":1.5}`, 400, "number 1.5"},
		{"POST /accounts/ada/deposit", `{"amount":1,"memo":""}`, 400, "memo"},
		{"POST /accounts/ada/deposit", `{"amount":1}}`, 400, "follows"},
		{"POST /accounts/ada/deposit", strings.Repeat(" ", maxBody+1), 413, "at most 4096 bytes"},
		{"GET /accounts/" + strings.Repeat("a", maxName+1), "", 400, "1 to 128 bytes"},
		{"GET /accounts/%ff", "", 400, "UTF-8"},
		{"GET /accounts/ada/deposit", "", 405, "Not Allowed"},
		{"PUT /transfers/x", `{"from":"ada","amount":1}`, 400, "to must be"},
		{"PUT /transfers/x", `{"from":"ada","to":"ada","amount":1}`, 400, "different accounts"},
	})
	for _, pid := range pids {
		worker, err := os.FindProcess(pid)
		assert.OK(t, err)
		assert.OK(t, worker.Kill())
	}
	play(t, url, []exchange{ // with every worker replaced, ids keep their meaning
		{"PUT /transfers/rent", tooMuch, 409, "different transfer"},
		{"PUT /transfers/rent", rent, 200, rent},
		{"PUT /transfers/big", tooMuch, 422, "insufficient funds"},
		{"GET /accounts/ada", "", 200, `"balance":250,`},
		{"GET /accounts/bob", "", 200, `"balance":200,`},
	})
	if runtime.GOOS == "windows" {
		return // it cannot send an interrupt
	}
	assert.OK(t, cmd.Process.Signal(os.Interrupt))
	assert.OK(t, cmd.Wait())
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v %v", left, err)
	}
}

type exchange struct {
	request, body string
	status        int
	answer        string
}

func play(t *testing.T, url string, script []exchange) {
	t.Helper()
	for _, e := range script {
		method, path, _ := strings.Cut(e.request, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(e.body))
		assert.OK(t, err)
		response, err := http.DefaultClient.Do(request)
		assert.OK(t, err)
		answer, err := io.ReadAll(response.Body)
		assert.OK(t, err)
		assert.OK(t, response.Body.Close())
		if response.StatusCode != e.status || !strings.Contains(string(answer), e.answer) {
			t.Errorf("%s %.50s gave %s %s; want %d and %s", e.request, e.body, response.Status, answer, e.status, e.answer)
		}
	}
}
