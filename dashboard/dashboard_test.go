package dashboard

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/state"
	"github.com/troupe-go/troupe/troupetest"
)

const token = "a b&c/é"

var withToken = "token=" + url.QueryEscape(token)

func open(t *testing.T, node *troupe.Node) *Dashboard {
	d := New(node, Options{Token: token})
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func request(h http.Handler, method, target, authorization string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	return request(h, http.MethodGet, target, "Bearer "+token)
}

func decode[T any](t *testing.T, h http.Handler, target string) (v T) {
	t.Helper()
	w := get(h, target)
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil {
		t.Fatalf("%s gave %d: %s", target, w.Code, w.Body)
	}
	return v
}

func TestHandler(t *testing.T) {
	t.Parallel()
	node := troupetest.Start(t, 1).Node(0)
	d := open(t, node)
	private := []string{"/", "/metrics"}
	for name := range views {
		private = append(private, "/api/"+name)
	}

	t.Run("data needs the token", func(t *testing.T) {
		for _, path := range private {
			for _, try := range [][2]string{{"", ""}, {"?token=", "Bearer "}, {"?token=wrong", ""}, {"", "Bearer " + token + "x"}, {"", "Basic " + token}} {
				if w := request(d, "GET", path+try[0], try[1]); w.Code != 401 || !strings.Contains(w.Body.String(), "?token=") {
					t.Errorf("%s with %q gave %d: %s", path, try, w.Code, w.Body)
				}
			}
			for _, try := range [][2]string{{"?" + withToken, ""}, {"", "bearer " + token}} {
				if w := request(d, "GET", path+try[0], try[1]); w.Code != 200 && path != "/api/lineage" {
					t.Errorf("%s with %q gave %d: %s", path, try, w.Code, w.Body)
				}
			}
		}
		for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/assets/app.js": 200, "/assets/cluster": 404, "/assets/../index.html": 401} {
			if w := request(d, "GET", path, ""); w.Code != want {
				t.Errorf("%s with no token gave %d, not %d", path, w.Code, want)
			}
		}
	})

	t.Run("is read-only", func(t *testing.T) {
		for _, path := range private {
			for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
				if w := request(d, method, path, "Bearer "+token); w.Code != 405 {
					t.Errorf("%s %s gave %d", method, path, w.Code)
				}
			}
		}
	})

	t.Run("forbids outside and inline content", func(t *testing.T) {
		got := get(d, "/").Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(got, "default-src 'none'") || strings.Contains(got, "unsafe") || strings.Contains(got, "*") {
			t.Errorf("the policy is %q", got)
		}
	})

	t.Run("names what is wrong with a request", func(t *testing.T) {
		for _, c := range []struct {
			target string
			code   int
			text   string
		}{
			{"actors?limit=501", 400, "1 to 500"},
			{"actors?limit=x", 400, "1 to 500"},
			{"tasks?offset=-1", 400, "offset"},
			{"tasks?offset=9223372036854775807", 400, "filter"},
			{"objects?match=" + strings.Repeat("x", maxFilter+1), 400, "match is too long"},
			{"actors?state=odd", 400, "idle"},
			{"actors?node=<b>", 404, `"n0"`},
			{"lineage?id=x", 400, "not an ID"},
			{"lineage?id=1-1", 404, "no node"},
			{"nothing", 404, "not found"},
		} {
			w := get(d, "/api/"+c.target)
			if w.Code != c.code || !strings.Contains(w.Body.String(), c.text) || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain") {
				t.Errorf("%.40s gave %d: %s", c.target, w.Code, w.Body)
			}
		}
	})

	t.Run("works under a prefix", func(t *testing.T) {
		for _, h := range []http.Handler{d, http.StripPrefix("/ops/api", d), http.StripPrefix("/ops/api/", d)} {
			for path, want := range map[string]string{"": "<title>", "api/cluster": `"self":"n0"`, "assets/app.js": "import", "metrics": "troupe_"} {
				if w := get(h, "/ops/api/"+path); !strings.Contains(w.Body.String(), want) {
					t.Errorf("%q gave %d: %.80s", path, w.Code, w.Body)
				}
			}
		}
		if got := get(http.StripPrefix("/ops", d), "/ops?a=b").Header().Get("Location"); got != "./ops/?a=b" {
			t.Errorf("without the slash, it leads to %q", got)
		}
	})

	t.Run("listens on loopback until it is closed", func(t *testing.T) {
		d := New(node, Options{})
		defer d.Close()
		if other := New(node, Options{}); len(d.Token()) < 26 || d.Token() == other.Token() {
			t.Errorf("the tokens are %q and %q", d.Token(), other.Token())
		}
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		var page string
		for _, addr := range []string{"", "0", ":0"} {
			if page = assert.Must(d.Listen(addr)); !strings.HasPrefix(page, "http://127.0.0.1:") {
				t.Fatalf("%q listens at %s", addr, page)
			}
			response := assert.Must(client.Get(page))
			if body := assert.Must(io.ReadAll(response.Body)); response.Body.Close() != nil || response.StatusCode != 200 {
				t.Errorf("%s gave %s", page, body)
			}
		}
		for addr, want := range map[string]string{assert.Must(url.Parse(page)).Host: "another address", "nonsense": "HOST:PORT"} {
			if _, err := d.Listen(addr); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %v", addr, err)
			}
		}
		if err := d.Close(); err != nil {
			t.Error(err)
		}
		if _, err := d.Listen(""); err == nil || get(d, "/").Code != 503 {
			t.Error("it serves after Close")
		}
	})
}

func TestSilentNodeIsNamed(t *testing.T) {
	t.Parallel()
	c := troupetest.Start(t, 2, troupetest.Configure(patient))
	d := open(t, c.Node(0))
	c.Cut(c.Node(1))
	if nodes := decode[snapshot](t, d, "/api/cluster").Nodes; len(nodes) != 2 || nodes[1].Error == "" {
		t.Errorf("the nodes are %+v", nodes)
	}
	if missing := decode[state.Page[span]](t, d, "/api/timeline?node=n1").Missing; len(missing) != 1 || missing[0].Node != "n1" {
		t.Errorf("missing: %+v", missing)
	}
}
