package outbox

import (
	"errors"
	"fmt"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
)

// Dialect is a kind of database.
type Dialect string

// The databases that a box can be in.
const (
	Postgres = Dialect(sqlstore.Postgres)
	// MySQL is also for MariaDB.
	MySQL  = Dialect(sqlstore.MySQL)
	SQLite = Dialect(sqlstore.SQLite)
)

// Option changes a box.
type Option func(*settings)

type settings struct {
	prefix        string
	create        bool
	keepIDs, poll time.Duration
}

func settingsOf(opts []Option) (s settings, err error) {
	s = settings{prefix: sqlstore.DefaultPrefix, create: true, keepIDs: 7 * 24 * time.Hour, poll: 250 * time.Millisecond}
	for _, opt := range opts {
		opt(&s)
	}
	if s.keepIDs < time.Second {
		err = fmt.Errorf("KeepIDs is %s, and must be a second at least", s.keepIDs)
	}
	if s.poll < time.Millisecond {
		err = errors.Join(err, fmt.Errorf("PollInterval is %s, and must be a millisecond at least", s.poll))
	}
	return s, err
}

// TablePrefix starts the names of the tables, in place of "springhare_". It may
// begin with a schema and a dot. Services that share a database each need their own.
func TablePrefix(prefix string) Option { return func(s *settings) { s.prefix = prefix } }

// VerifyTables makes a start check the tables and never create them, for a
// service whose migrations run what `springhare outbox sql` prints.
func VerifyTables() Option { return func(s *settings) { s.create = false } }

// KeepIDs sets how long the inbox knows a handled message's id, in place of 7 days.
func KeepIDs(d time.Duration) Option { return func(s *settings) { s.keepIDs = d } }

// PollInterval sets how often the relay looks for rows that it was not told of,
// and for newly delayed ones, in place of 250 ms.
func PollInterval(d time.Duration) Option { return func(s *settings) { s.poll = d } }
