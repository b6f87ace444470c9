package outbox_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/dbtest"
)

type effect struct{ N int }

// throughGORM runs the manual's two ways of sharing a transaction with GORM.
func throughGORM(t *testing.T, database dbtest.Database) {
	s := newStage(t, brokertest.Vhost(t), database, standard)
	r := s.start("")
	for n, prepare := range []bool{false, true} {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: r.pool.(*sql.DB)}), &gorm.Config{PrepareStmt: prepare})
		require.NoError(t, err)
		require.ErrorIs(t, r.Send(s.ctx, db.Statement.ConnPool, "", s.queue, -1), outbox.ErrNotTransaction)
		for value, outcome := range map[int]error{n: nil, -1: errBoom} {
			require.ErrorIs(t, db.Transaction(func(in *gorm.DB) error {
				require.NoError(t, r.Send(s.ctx, in.Statement.ConnPool, "", s.queue, value))
				return outcome
			}), outcome)
			require.ErrorIs(t, r.inTx(func(ctx context.Context, in tx) error {
				session := db.WithContext(ctx)
				session.Statement.ConnPool = in.(*sql.Tx)
				require.NoError(t, session.Create(&effect{value}).Error)
				return outcome
			}), outcome)
		}
	}
	r.flush()
	assert.ElementsMatch(t, upTo(2), s.take(s.queue, s.Ready(s.queue)))
	assert.Equal(t, upTo(2), s.effects())
}
