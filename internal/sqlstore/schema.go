package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Format is the version of the tables, which the lease row carries.
const Format = 1

type table struct {
	name, options string
	columns       []string
	primaryKey    string
	indexes       []index
}

type index struct{ name, columns string }

// tables are in the order of their creation. Times are milliseconds since 1970, by the database's clock.
var tables = []table{
	{
		name: "outbox", options: "{queue options}",
		columns: []string{"id {serial}", "order_key {name}", "message {blob} NOT NULL", "created_at bigint NOT NULL"},
	},
	{
		name: "held", options: "{options}",
		columns: []string{
			"id bigint NOT NULL PRIMARY KEY", "order_key {name}", "message {blob} NOT NULL", "created_at bigint NOT NULL",
			"attempts bigint NOT NULL DEFAULT 0", "retry_at bigint NOT NULL DEFAULT 0", "last_error text",
		},
		indexes: []index{{"by_order_key", "order_key, id"}},
	},
	{
		name: "delayed", options: "{options}",
		columns: []string{"id {serial}", "order_key {name}", "message {blob} NOT NULL", "message_id {name} NOT NULL", "due_at bigint NOT NULL"},
		indexes: []index{{"by_due_at", "due_at, id"}, {"by_message_id", "message_id"}},
	},
	{
		name: "inbox", options: "{inbox options}", primaryKey: "message_id, listener",
		columns: []string{"listener {name} NOT NULL", "message_id {name} NOT NULL", "expires_at bigint NOT NULL"},
		indexes: []index{{"by_expires_at", "expires_at"}},
	},
	{
		name: "lease", options: "{options}",
		columns: []string{
			"id integer NOT NULL PRIMARY KEY", "format integer NOT NULL", "holder varchar(64) NOT NULL",
			"wake_queue varchar(255) NOT NULL", "expires_at bigint NOT NULL",
		},
	},
}

// Schema returns the statements that create the tables. They may be run again.
func (s *Store) Schema() []string {
	var statements []string
	for _, t := range tables {
		name, lines := s.prefix+t.name, strings.Join(t.columns, ",\n  ")
		if t.primaryKey != "" {
			lines += ",\n  PRIMARY KEY (" + t.primaryKey + ")"
		}
		var indexes []string
		for _, i := range t.indexes {
			if s.dialect == MySQL { // which has no CREATE INDEX IF NOT EXISTS
				lines += fmt.Sprintf(",\n  INDEX %s (%s)", i.name, i.columns)
			} else {
				unqualified := name[strings.LastIndex(name, ".")+1:]
				indexes = append(indexes, fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s_%s ON %s (%s)", unqualified, i.name, name, i.columns))
			}
		}
		statements = append(statements, s.sql(fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n  %s\n)%s", name, lines, t.options)))
		statements = append(statements, indexes...)
	}
	return append(statements, s.sql(fmt.Sprintf(
		"{insert new} INTO {lease} (id, format, holder, wake_queue, expires_at) VALUES (1, %d, '', '', 0){or skip}", Format)))
}

var errOtherFormat = errors.New("the tables are of another format")

// Open checks that the tables can be used. With create, it first makes those that are missing.
func (s *Store) Open(ctx context.Context, create bool) error {
	if err := s.checkConnection(ctx); err != nil {
		return err
	}
	err := s.verify(ctx)
	switch {
	case err == nil || errors.Is(err, errOtherFormat):
		return err
	case !create:
		return fmt.Errorf("%w; `springhare outbox sql %s --table-prefix %q` prints the SQL that creates the tables", err, s.dialect, s.prefix)
	}
	if err := s.create(ctx); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	return s.verify(ctx)
}

func (s *Store) checkConnection(ctx context.Context) error {
	query, answer := "SELECT 1", int64(1)
	if s.dialect == SQLite {
		query = "PRAGMA busy_timeout"
	}
	if err := s.queryRow(ctx, query, &answer); err != nil {
		return fmt.Errorf("reach the database as %s: %w", s.dialect, err)
	}
	if _, limit := s.pool.Connections(); answer == 0 && limit != 1 {
		return errors.New("SQLite has no busy timeout, so the service's writes would fail whenever the relay writes: " +
			"set one in the data source name, or call SetMaxOpenConns(1)")
	}
	return nil
}

func (s *Store) verify(ctx context.Context) error {
	var format int64
	switch err := s.queryRow(ctx, "SELECT format FROM {lease} WHERE id = 1", &format); {
	case err != nil:
		return fmt.Errorf("table %slease: %w", s.prefix, err)
	case format == 0:
		return fmt.Errorf("table %slease lacks its row", s.prefix)
	case format != Format:
		return fmt.Errorf("%w: %slease says %d, and this release uses %d", errOtherFormat, s.prefix, format, Format)
	}
	for _, t := range tables {
		names := make([]string, len(t.columns))
		for i, column := range t.columns {
			names[i], _, _ = strings.Cut(column, " ")
		}
		if err := s.queryRow(ctx, "SELECT "+strings.Join(names, ", ")+" FROM "+s.prefix+t.name+" WHERE 1 = 0"); err != nil {
			return fmt.Errorf("table %s%s: %w", s.prefix, t.name, err)
		}
	}
	return nil
}

func (s *Store) create(ctx context.Context) error {
	run := func(on Querier, statements ...string) error {
		for _, statement := range statements {
			if _, err := s.exec(ctx, on, statement); err != nil {
				return err
			}
		}
		return nil
	}
	if s.lockSchema == "" {
		return run(s.pool, s.Schema()...)
	}
	return s.inTx(ctx, func(tx Querier) error { return run(tx, append([]string{s.lockSchema}, s.Schema()...)...) })
}
