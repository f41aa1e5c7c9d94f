package dashboard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/dashboard"
)

func ExampleDashboard_Listen() {
	node, err := troupe.Start(context.Background(), troupe.Config{Secret: troupe.NewSecret()})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	board := dashboard.New(node, dashboard.Options{})
	defer board.Close()

	url, err := board.Listen(":0") // a free port on loopback; the URL has the token
	if err != nil {
		log.Fatal(err)
	}
	page, err := http.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer page.Body.Close()
	fmt.Println(page.Status)
	// Output: 200 OK
}

// The page can be part of your own server.
func ExampleDashboard_ServeHTTP() {
	node, err := troupe.Start(context.Background(), troupe.Config{Secret: troupe.NewSecret()})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	board := dashboard.New(node, dashboard.Options{})
	defer board.Close()

	mux := http.NewServeMux()
	mux.Handle("/troupe/", board)
	for _, path := range []string{"/troupe/", "/troupe/?token=" + board.Token()} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 401
	// 200
}
