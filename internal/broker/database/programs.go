package database

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
)

// StartPostgres starts PostgreSQL, with settings such as "fsync=off".
func StartPostgres(ctx context.Context, settings ...string) (*Server, error) {
	return start(ctx, Postgres, func(s *Server) (string, []string, error) {
		s.ready = "ready to accept connections"
		err := s.write("password", s.Password)
		if err == nil {
			err = s.run(ctx, "initdb", "--pgdata=data", "--username="+User, "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-sync")
		}
		command := []string{s.in.path("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port.Number), "-k", ""}
		// Shared memory that is a file goes with the folder, and Debian's just-in-time compiler is not unpacked.
		for _, setting := range append([]string{"max_connections=300", "dynamic_shared_memory_type=mmap", "jit=off"}, settings...) {
			command = append(command, "-c", setting)
		}
		// Unlike KILL, QUIT reaches all of its processes. It too leaves the data to crash recovery.
		return "QUIT", command, err
	})
}

// PostgresURL returns the URL of a database on a PostgreSQL or PgBouncer server.
func (s *Server) PostgresURL(database string) string {
	return (&url.URL{Scheme: "postgres", User: url.UserPassword(User, s.Password), Host: s.Addr(), Path: database, RawQuery: "sslmode=disable"}).String()
}

// StartPgBouncer starts PgBouncer in transaction mode, before every database of a PostgreSQL server.
func StartPgBouncer(ctx context.Context, postgres *Server) (*Server, error) {
	return start(ctx, PgBouncer, func(s *Server) (string, []string, error) {
		s.ready, s.Password = "process up", postgres.Password
		return "KILL", []string{s.in.path("pgbouncer"), "pgbouncer.ini"}, errors.Join(
			s.write("users", fmt.Sprintf("%q %q\n", User, s.Password)),
			s.write("pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
server_round_robin = 1
max_client_conn = 500
`, postgres.port.Number, s.port.Number)))
	})
}

// StartMySQL starts MySQL, or MariaDB if that is what is installed, with options such as "--skip-log-bin".
func StartMySQL(ctx context.Context, options ...string) (*Server, error) {
	return start(ctx, MySQL, func(s *Server) (string, []string, error) {
		s.ready = "ready for connections"
		err := s.write("init.sql", fmt.Sprintf(
			"CREATE USER IF NOT EXISTS '%[1]s'@'127.0.0.1' IDENTIFIED BY '%[2]s';\nGRANT ALL ON *.* TO '%[1]s'@'127.0.0.1' WITH GRANT OPTION;\n", User, s.Password))
		if err != nil {
			return "", nil, err
		}
		server, common := s.in.path("mariadbd"), []string{"--no-defaults", "--datadir=" + s.file("data"), "--tmpdir=" + s.dir}
		if server != "" {
			common = append(common, "--basedir="+filepath.Join(string(s.in), "usr"))
			err = s.run(ctx, "mariadb-install-db", append(common, "--skip-test-db", "--force")...)
		} else {
			server, options = s.in.path("mysqld"), append(options, "--mysqlx=OFF")
			err = s.run(ctx, "mysqld", append(common, "--initialize")...)
		}
		command := append(append([]string{server}, common...), "--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.port.Number),
			"--socket=mysql.sock", "--skip-name-resolve", "--max-connections=300", "--init-file="+s.file("init.sql"))
		return "KILL", append(command, options...), err
	})
}

// MySQLDSN returns the data source name of a database on a MySQL server.
func (s *Server) MySQLDSN(database string) string {
	return fmt.Sprintf("%s:%s@tcp(%s)/%s", User, s.Password, s.Addr(), database)
}
