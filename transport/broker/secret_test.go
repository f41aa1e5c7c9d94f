package broker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

func TestSecretSources(t *testing.T) {
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	find := func(configured string) string {
		s, err := findSecret(configured)
		assert.OK(t, err)
		return s
	}
	t.Setenv(secretEnv, "")
	if first, second := find(""), find(""); first != second || len(first) < 32 {
		t.Errorf("the user's file gave %q and then %q", first, second)
	}
	other := NewSecret()
	t.Setenv(secretEnv, other+"\r\n")
	if find("") != other || find(" "+testSecret) != testSecret {
		t.Error("want Config.Secret before the environment, and that before the file")
	}
	t.Setenv(secretEnv, "short"+strings.Repeat(" ", 20))
	_, err := Open(t.Context(), Config{})
	wantError(t, err, nil, secretEnv, "too short")
	_, err = Open(t.Context(), Config{Secret: "hunter2"})
	wantError(t, err, nil, "Config.Secret", "at least 16")
}

func TestSecretFileForms(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "secret")
	utf16 := "\xff\xfe" + strings.Join(strings.Split(testSecret+"\r\n", ""), "\x00") + "\x00"
	for _, text := range []string{testSecret, "\t" + testSecret + " \n\n", "\uFEFF" + testSecret + "\r\n", utf16} {
		assert.OK(t, os.WriteFile(path, []byte(text), 0o600))
		if got, err := secretFromFile(path); got != testSecret {
			t.Errorf("%q read as %q, %v", text, got, err)
		}
	}
	assert.OK(t, os.Truncate(path, 0))
	_, err := secretFromFile(path)
	wantError(t, err, nil, path, "too short")
	_, err = secretFromFile(filepath.Dir(path))
	wantError(t, err, nil, "not a regular file")
	if runtime.GOOS != "windows" {
		assert.OK(t, os.Chmod(path, 0o644))
		_, err = secretFromFile(path)
		wantError(t, err, nil, path, "chmod 600")
	}
}

func TestSecretFileRace(t *testing.T) {
	t.Parallel()
	const pathEnv, racers = "BROKER_TEST_SECRET_FILE", 8
	if path := os.Getenv(pathEnv); path != "" {
		s, err := secretFromFile(path)
		assert.OK(t, err)
		fmt.Println(s)
		return
	}
	// Processes race for one file, and goroutines, which start closer together, for another.
	dir := t.TempDir()
	paths := []string{filepath.Join(dir, "a", "secret"), filepath.Join(dir, "b", "secret")}
	var got [2][racers]string
	var wg sync.WaitGroup
	for i := range racers {
		wg.Go(func() {
			cmd := exec.Command(os.Args[0], "-test.run=^TestSecretFileRace$")
			cmd.Env = append(os.Environ(), pathEnv+"="+paths[0], "GORACE=atexit_sleep_ms=0")
			out, _ := cmd.Output()
			got[0][i], _, _ = strings.Cut(string(out), "\n")
		})
		wg.Go(func() { got[1][i], _ = secretFromFile(paths[1]) })
	}
	wg.Wait()
	for i, path := range paths {
		want, err := secretFromFile(path)
		assert.OK(t, err)
		for _, s := range got[i] {
			if s != want {
				t.Errorf("a racer got %q, and the file has %q", s, want)
			}
		}
		files, _ := os.ReadDir(filepath.Dir(path))
		info, err := os.Stat(path)
		assert.OK(t, err)
		if len(files) != 1 || runtime.GOOS != "windows" && info.Mode() != 0o600 {
			t.Errorf("files %v, mode %v", files, info.Mode())
		}
	}
}
