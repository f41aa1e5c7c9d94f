package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// escapeControls spells out what a terminal would act on, except the characters in keep. It uses JSON's
// notation, so JSON keeps its meaning.
func escapeControls(s, keep string) string {
	var b strings.Builder
	for _, r := range s {
		if (unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// reworded is an error with another text.
type reworded struct {
	text  string
	cause error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }

// asText makes an error safe to print.
func asText(err error) error {
	if err == nil {
		return nil
	}
	return reworded{escapeControls(err.Error(), "\n\t"), err}
}

// oneLine makes an error safe to print, as one line.
func oneLine(err error) error {
	if err == nil {
		return nil
	}
	text := strings.TrimPrefix(strings.TrimSpace(err.Error()), "troupe: ")
	return reworded{escapeControls(strings.ReplaceAll(text, "\n", "; "), ""), err}
}

// withPlainOutput escapes all that a command prints. It holds the output until the command has ended.
func withPlainOutput(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		var out, errOut strings.Builder
		cmd.SetOut(&out)
		cmd.SetErr(&errOut)
		err := run(cmd, args)
		cmd.SetOut(nil) // the parent's again
		cmd.SetErr(nil)
		cmd.PrintErr(escapeControls(errOut.String(), "\n\t"))
		_, failed := io.WriteString(cmd.OutOrStdout(), escapeControls(out.String(), "\n\t"))
		return errors.Join(err, failed)
	}
}
