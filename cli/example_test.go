package cli_test

import (
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/cli"
)

func ExampleNew() {
	app := &cobra.Command{Use: "shop"}
	app.AddCommand(cli.New())
	app.SetArgs(append([]string{"troupe", "plan", "START"}, shopFlags...))
	if err := app.Execute(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// STAGE  ROLE   COMMAND  HOSTS
	// 1      CACHE  START    d1
	// 1      DB     START    d1
	// 2      API    START    f1, f2
	// 3      WEB    START    f1, f2
}

// The hook sees the Config of each node that a command is about to start, and may change or refuse it.
func ExampleConfigure() {
	root := cli.New(cli.Configure(func(cfg *troupe.Config) error {
		if cfg.DataDir == "" {
			return errors.New(cfg.Name + " needs --data-dir")
		}
		return nil
	}))
	root.SetErr(io.Discard)
	root.SetArgs([]string{"node", "--name", "bank"})
	fmt.Println(root.Execute())
	// Output: bank needs --data-dir
}
