// Package cli holds the commands of the troupe program, so that any program can mount them.
package cli

import "github.com/spf13/cobra"

// New returns the root command. Execute it, or add it to a cobra command of your own. It writes to the
// command's output streams and returns errors; it never exits the process.
func New(options ...Option) *cobra.Command {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "Run, inspect and operate a cluster",
		Example: `  troupe node --listen 127.0.0.1:7400 --dashboard :7480
  troupe node --join 127.0.0.1:7400
  troupe status --join 127.0.0.1:7400
  source <(troupe completion bash)`,
	}
	root.AddCommand(newNode(), newStatus(), newActors(), newTasks(), newObjects(), newFailures(), newTimeline(),
		newCall(), newStop(), newDrain(), newBench(), newSecret(), newVersion(),
		newPlan(), newWhy(), newLint(), newAgent(), newRun(), newAbort())
	finish(root, options)
	return root
}
