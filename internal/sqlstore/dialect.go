package sqlstore

import (
	"fmt"
	"strconv"
	"strings"
)

// Dialect is a database's kind of SQL.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// syntax is all that differs between the dialects.
type syntax struct {
	// words are pairs of a {name} in a statement and what takes its place.
	words []string
	// numbered is true where parameters are $1, $2 and arrays, and not ? and lists.
	numbered bool
	// oneWriter is true where transactions write one after another, so that ids appear in order.
	oneWriter bool
	// lockSchema, if any, makes replicas create the tables one after another.
	lockSchema string
	// writers, if any, lists the open transactions that have written to the outbox.
	// One that is prepared for a two-phase commit has lost its name, and is listed as "".
	writers string
	// firstHeld is the lowest id among the held rows with the order key of the row o.
	firstHeld string
	// forget deletes up to {page} expired ids from the inbox.
	forget string
}

var syntaxes = map[Dialect]syntax{
	Postgres: {
		words: []string{
			"{now}", "CAST(date_part('epoch', statement_timestamp()) * 1000 AS bigint)",
			"{serial}", "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "{name}", "bytea", "{blob}", "bytea",
			"{size}", "octet_length", "{by id}", "", "{delete o}", "DELETE",
			"{insert new}", "INSERT", "{or skip}", " ON CONFLICT DO NOTHING", "{skip locked}", " FOR UPDATE SKIP LOCKED",
			// A delete that is lost in a crash only repeats a send.
			"{no flush}", " AND (SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL",
			"{options}", "",
			"{queue options}", " WITH (vacuum_truncate = false,\n  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,\n" +
				"  autovacuum_analyze_scale_factor = 0, autovacuum_analyze_threshold = 10000)",
			"{inbox options}", "",
		},
		numbered:   true,
		lockSchema: "SELECT pg_advisory_xact_lock(hashtext('{outbox}'))",
		writers: `SELECT CASE WHEN pid IS NULL THEN '' ELSE virtualtransaction END FROM pg_locks
			WHERE relation = CAST('{outbox}' AS regclass) AND mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
		// With = in place of >=, the planner may walk the primary key in search of the order key.
		firstHeld: `SELECT CASE WHEN h.order_key = o.order_key THEN h.id END FROM {held} h
			WHERE h.order_key >= o.order_key ORDER BY h.order_key, h.id LIMIT 1`,
		forget: `DELETE FROM {inbox} WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM {inbox} WHERE expires_at < {now} ORDER BY expires_at LIMIT {page}))`,
	},
	MySQL: {
		words: []string{
			"{now}", "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
			"{serial}", "bigint NOT NULL AUTO_INCREMENT PRIMARY KEY", "{name}", "varbinary(255)", "{blob}", "longblob",
			// A scan, which the planner likes for a small table, would wait for the rows of open transactions.
			"{size}", "length", "{by id}", " FORCE INDEX (PRIMARY)", "{delete o}", "DELETE o",
			"{insert new}", "INSERT IGNORE", "{or skip}", "", "{skip locked}", " FOR UPDATE SKIP LOCKED",
			"{no flush}", "", "{options}", " ENGINE = InnoDB", "{queue options}", " ENGINE = InnoDB", "{inbox options}", " ENGINE = InnoDB",
		},
		firstHeld: "SELECT h.id FROM {held} h FORCE INDEX (by_order_key) WHERE h.order_key = o.order_key ORDER BY h.id LIMIT 1",
		forget:    "DELETE FROM {inbox} WHERE expires_at < {now} ORDER BY expires_at LIMIT {page}",
	},
	SQLite: {
		words: []string{
			"{now}", "CAST(round((julianday('now') - 2440587.5) * 86400000) AS integer)",
			"{serial}", "integer PRIMARY KEY AUTOINCREMENT", "{name}", "blob", "{blob}", "blob",
			"{size}", "length", "{by id}", "", "{delete o}", "DELETE",
			"{insert new}", "INSERT", "{or skip}", " ON CONFLICT DO NOTHING", "{skip locked}", "",
			"{no flush}", "", "{options}", "", "{queue options}", "", "{inbox options}", " WITHOUT ROWID",
		},
		oneWriter: true,
		firstHeld: "SELECT min(h.id) FROM {held} h WHERE h.order_key = o.order_key",
		forget: `DELETE FROM {inbox} WHERE (listener, message_id) IN (
			SELECT listener, message_id FROM {inbox} WHERE expires_at < {now} LIMIT {page})`,
	},
}

func syntaxOf(d Dialect) (syntax, error) {
	s, ok := syntaxes[d]
	if !ok {
		return s, fmt.Errorf("the database %q is not one of %s, %s and %s", d, Postgres, MySQL, SQLite)
	}
	return s, nil
}

// number turns each ? of a statement into $1, $2 and so on.
func number(statement string) string {
	var out strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			out.WriteString("$" + strconv.Itoa(i))
		}
		out.WriteString(part)
	}
	return out.String()
}

// list returns numbers with commas between them.
func list(numbers []int64) string {
	var text []byte
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(text)
}

// arrayParameter takes what array returns. Every driver can pass text.
const arrayParameter = "CAST(CAST(? AS text) AS bigint[])"

func array(numbers []int64) string { return "{" + list(numbers) + "}" }

// among returns the condition that id is one of ids, for a statement that the driver
// prepares. Where there are arrays its text is constant, and so prepared once.
func (s *syntax) among(ids []int64) (condition string, args []any) {
	if s.numbered {
		return "id = ANY(" + arrayParameter + ")", []any{array(ids)}
	}
	return "id IN (" + list(ids) + ")", nil
}
