// Package dbtest gives tests a real database of their own.
//
// With no server installed they skip, except under make test, which installs it.
package dbtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/database"
)

// Database says how to reach an empty database.
type Database struct {
	Dialect     outbox.Dialect
	Driver, DSN string
}

// Open returns a new pool, which is closed when the test ends.
func (d Database) Open(t testing.TB) *sql.DB {
	db, err := sql.Open(d.Driver, d.DSN)
	require.NoError(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Server is a server that stops with the test that started it.
type Server struct {
	*database.Server
	// at returns the database of that name, and system is one that always exists.
	at     func(name string) Database
	system string
}

// Postgres starts PostgreSQL.
func Postgres(t testing.TB, settings ...string) *Server {
	return postgresAt(start(t, database.Postgres, func(ctx context.Context) (*database.Server, error) {
		return database.StartPostgres(ctx, settings...)
	}), "")
}

// PgBouncer starts PgBouncer in transaction mode. Its clients use one of pgx's
// modes that prepare no statement: "exec" or "simple_protocol".
func PgBouncer(t testing.TB, postgres *Server, mode string) *Server {
	return postgresAt(start(t, database.PgBouncer, func(ctx context.Context) (*database.Server, error) {
		return database.StartPgBouncer(ctx, postgres.Server)
	}), "&default_query_exec_mode="+mode)
}

func postgresAt(s *database.Server, parameters string) *Server {
	return &Server{s, func(name string) Database { return Database{outbox.Postgres, "pgx", s.PostgresURL(name) + parameters} }, "postgres"}
}

// MySQL starts MySQL or MariaDB.
func MySQL(t testing.TB, options ...string) *Server {
	s := start(t, database.MySQL, func(ctx context.Context) (*database.Server, error) { return database.StartMySQL(ctx, options...) })
	return &Server{s, func(name string) Database { return Database{outbox.MySQL, "mysql", s.MySQLDSN(name)} }, ""}
}

func start(t testing.TB, p database.Program, launch func(context.Context) (*database.Server, error)) *database.Server {
	t.Helper()
	if os.Getenv(broker.EnvRequired) != "" {
		if err := p.Install(t.Context(), os.Stderr); !errors.Is(err, database.ErrNotInstalled) {
			require.NoError(t, err)
		}
	}
	s, err := launch(t.Context())
	if errors.Is(err, database.ErrNotInstalled) {
		t.Skipf("%v; `make test` installs it where there is micromamba or apt", err)
	}
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

// New creates a database, which goes with the server.
func (s *Server) New(t testing.TB) Database {
	name, db := "test_"+strings.ToLower(rand.Text()[:12]), s.at(s.system).Open(t)
	defer db.Close()
	_, err := db.ExecContext(t.Context(), "CREATE DATABASE "+name)
	require.NoError(t, err)
	return s.at(name)
}

// SQLite returns a database in a file of the test's.
func SQLite(t testing.TB) Database {
	d := Database{outbox.SQLite, "sqlite", "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(30000)&_pragma=synchronous(normal)"}
	_, err := d.Open(t).ExecContext(t.Context(), "PRAGMA journal_mode = wal")
	require.NoError(t, err)
	return d
}
