package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/internal/sqlstore"
)

func newOutboxCommand(g *globals) *cobra.Command {
	var prefix string
	sql := &cobra.Command{
		Use:   "sql postgres|mysql|sqlite",
		Short: "Print the SQL that creates the outbox's and the inbox's tables",
		Long: `Print the SQL that creates the outbox's and the inbox's tables, for a migration tool.

Nothing is connected to, and no configuration is read. mysql is also for MariaDB.`,
		Example: `  springhare outbox sql postgres > migrations/0007_outbox.sql
  springhare outbox sql mysql --table-prefix billing_`,
		Args:      cobra.ExactArgs(1),
		ValidArgs: []string{string(sqlstore.Postgres), string(sqlstore.MySQL), string(sqlstore.SQLite)},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			store, err := sqlstore.New(nil, sqlstore.Dialect(args[0]), prefix)
			if err != nil {
				return usageError{err}
			}
			if g.json {
				return writeJSON(cmd.OutOrStdout(), store.Schema())
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "-- Springhare's outbox and inbox, format %d.\n\n%s;\n", sqlstore.Format, strings.Join(store.Schema(), ";\n\n"))
			return err
		}),
	}
	sql.Flags().StringVar(&prefix, "table-prefix", sqlstore.DefaultPrefix, "start the tables' names with this `prefix`, as outbox.TablePrefix does")
	return group(&cobra.Command{Use: "outbox", Short: "Work with the transactional outbox", Example: sql.Example}, sql)
}
