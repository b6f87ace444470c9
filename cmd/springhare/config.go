package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/config"
)

func newConfigCommand(g *globals) *cobra.Command {
	var showSecrets bool
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check the configuration and print the effective settings",
		Long: `Check the configuration, and print each effective setting with where it came from.

Nothing is connected to. Problems, warnings and notices go to standard error, and a
problem makes the exit status 1, so the command can gate a deploy.`,
		Example: `  springhare config
  springhare config --file deploy/application.yml --profile prod
  springhare config --json | jq -r '.addresses[]'`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.load()
			if err != nil {
				return err
			}
			settings := cfg.Settings()
			for i, s := range settings {
				if secret, ok := s.Value.(config.Secret); ok && showSecrets {
					settings[i].Value = string(secret)
				}
			}
			if g.json {
				err = writeJSON(cmd.OutOrStdout(), byKey(settings))
			} else {
				err = writeSettings(cmd.OutOrStdout(), cfg, settings)
			}
			for _, warning := range cfg.Warnings() {
				cmd.PrintErrln("warning:", escapeUnprintable(fmt.Sprint(warning), goEscape))
			}
			for _, notice := range cfg.Notices() {
				cmd.PrintErrln("notice:", escapeUnprintable(fmt.Sprint(notice), goEscape))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "print passwords and private keys instead of a mask")
	return cmd
}

func byKey(settings []config.Setting) map[string]any {
	values := make(map[string]any, len(settings))
	for _, s := range settings {
		values[s.Key] = s.Value
	}
	return values
}

func writeSettings(w io.Writer, cfg *config.Config, settings []config.Setting) error {
	table := newTable(w)
	fmt.Fprintf(table, "Files:\t%s\n", printable(cmp.Or(strings.Join(cfg.Files(), ", "), "none found")))
	fmt.Fprintf(table, "Profiles:\t%s\n\n", escapeUnprintable(strings.Join(cfg.ActiveProfiles(), ", "), goEscape))
	fmt.Fprintln(table, "KEY\tVALUE\tFROM")
	for _, s := range settings {
		source := printable(cmp.Or(s.Source, "default"))
		if s.Unused {
			source += " (no effect)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.Key, printable(formatValue(s.Value)), source)
	}
	return table.Flush()
}

func formatValue(v any) string {
	switch v := v.(type) {
	case []string:
		return strings.Join(v, ", ")
	case map[string]any:
		if text, err := json.Marshal(v); err == nil {
			return string(text)
		}
	}
	return fmt.Sprint(v)
}
