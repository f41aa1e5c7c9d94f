package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
)

// Option changes what the commands do.
type Option func(*settings)

type settings struct {
	configure []func(*troupe.Config) error
}

type settingsKey struct{}

// Configure has adjust change the Config of each node that a command starts, after the flags and the
// environment have been read: to add Serve, Interceptors or NATSOptions, say. Config.Client is set for
// commands that only visit a cluster. An error ends the command.
func Configure(adjust func(*troupe.Config) error) Option {
	return func(s *settings) { s.configure = append(s.configure, adjust) }
}

// startConfigured starts a node, once the program that mounts the commands has had its say.
func startConfigured(ctx context.Context, cfg troupe.Config) (*troupe.Node, error) {
	s, _ := ctx.Value(settingsKey{}).(settings)
	for _, adjust := range s.configure {
		if err := adjust(&cfg); err != nil {
			return nil, err
		}
	}
	return troupe.Start(ctx, cfg)
}

// finish gives every command what they have in common. It leaves the persistent hooks alone, since they
// would hide those of a program that mounts the commands.
func finish(root *cobra.Command, options []Option) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	root.Args, root.RunE = knownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.SilenceUsage, root.SuggestionsMinimumDistance = true, 2
	root.SetFlagErrorFunc(flagError)
	for _, cmd := range root.Commands() {
		cmd.SilenceUsage = true // on each, since the root of all may be someone else's
		showVariables(cmd)
		check, run := cmd.Args, cmd.RunE
		cmd.Args = func(cmd *cobra.Command, args []string) error { // the first hook after the flags are parsed
			cmd.SetContext(context.WithValue(cmd.Context(), settingsKey{}, s))
			if err := readVariables(cmd); err != nil || check == nil {
				return asText(err)
			}
			return asText(check(cmd, args))
		}
		if slices.Contains([]string{"plan", "why", "lint"}, cmd.Name()) {
			run = withPlainOutput(run)
		}
		if run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error { return asText(run(cmd, args)) }
		}
	}
}
