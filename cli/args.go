package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

func knownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("there is no command %q: try %s", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("there is no command %q: see %s --help", args[0], root.CommandPath())
}

var negativeNumber = regexp.MustCompile(`^unknown shorthand flag: '\d'`)

func flagError(cmd *cobra.Command, err error) error {
	if negativeNumber.MatchString(err.Error()) {
		return oneLine(fmt.Errorf("%w: put -- before a negative number, after the flags", err))
	}
	return oneLine(fmt.Errorf("%w: see %s --help", err, cmd.CommandPath()))
}

// between accepts from least to most arguments, and says what they are.
func between(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s takes %s", cmd.CommandPath(), what)
		}
		return nil
	}
}

var onlyFlags = between(0, 0, "only flags: --help lists them")
