package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
)

// report is what a command has to say. It is printed after the command has left the cluster, so that a
// pager or a closed pipe cannot keep a member there.
type report struct {
	out, notes bytes.Buffer
	colour     bool
}

func newReport(cmd *cobra.Command) *report {
	f, ok := cmd.OutOrStdout().(*os.File)
	return &report{colour: ok && isatty.IsTerminal(f.Fd()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (r *report) print(cmd *cobra.Command) error {
	_, err := r.out.WriteTo(cmd.OutOrStdout())
	cmd.PrintErr(r.notes.String())
	return err
}

// line adds a line to standard output.
func (r *report) line(format string, args ...any) {
	r.out.WriteString(escapeControls(fmt.Sprintf(format, args...), "") + "\n")
}

// note adds a line to standard error.
func (r *report) note(format string, args ...any) {
	r.notes.WriteString(escapeControls(fmt.Sprintf(format, args...), "") + "\n")
}

func (r *report) json(v any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	r.out.WriteString(escapeControls(text.String(), "\n"))
	return err
}

// tone is the colour of a row, as a terminal's parameter for it.
type tone string

const (
	toneNormal  tone = ""
	toneHeading tone = "1"
	toneTrouble tone = "31"
	toneNotable tone = "33"
)

type tableRow struct {
	tone  tone
	cells []any
}

func toned(t tone, cells ...any) tableRow { return tableRow{t, cells} }

// table adds aligned columns, whose headings are separated by commas.
func (r *report) table(headings string, rows []tableRow) {
	var laid strings.Builder
	w := tabwriter.NewWriter(&laid, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(headings, ",", "\t"))
	tones := []tone{toneHeading}
	for _, row := range rows {
		texts := make([]string, len(row.cells))
		for i, cell := range row.cells {
			if texts[i] = escapeControls(fmt.Sprint(cell), ""); texts[i] == "" {
				texts[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(texts, "\t"))
		tones = append(tones, row.tone)
	}
	_ = w.Flush() // to memory
	for i, line := range strings.Split(laid.String(), "\n")[:len(tones)] {
		if r.colour && tones[i] != toneNormal {
			line = "\x1b[" + string(tones[i]) + "m" + line + "\x1b[0m"
		}
		r.out.WriteString(line + "\n")
	}
}
