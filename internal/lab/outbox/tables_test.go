package outbox_test

import (
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/sqlstore"
)

func createdAtOnce(s *stage) {
	prefix := "billing_"
	if s.database.Dialect == outbox.Postgres {
		s.sql("CREATE SCHEMA billing")
		prefix = "billing."
	}
	var (
		replicas []*replica
		starts   sync.WaitGroup
	)
	for range 4 {
		replicas = append(replicas, s.build("", outbox.TablePrefix(prefix)))
	}
	for _, r := range replicas {
		starts.Go(func() { assert.NoError(s.t, r.app.Start(s.ctx)) })
	}
	starts.Wait()
	replicas[0].commit(s.queue, "", 1)
	s.Take(s.queue, 1)
	assert.Equal(s.t, []int{1}, s.numbers("SELECT format FROM "+prefix+"lease"))
}

func verified(s *stage) {
	start := func(opts ...outbox.Option) error { return s.build("", opts...).app.Start(s.ctx) }
	require.ErrorContains(s.t, start(outbox.VerifyTables()), "springhare outbox sql "+string(s.database.Dialect))

	store, err := sqlstore.New(nil, sqlstore.Dialect(s.database.Dialect), sqlstore.DefaultPrefix)
	require.NoError(s.t, err)
	for _, statement := range store.Schema() {
		s.sql("%s", statement)
	}
	r := s.start("", outbox.VerifyTables())
	r.commit(s.queue, "", 1)
	s.Take(s.queue, 1)
	r.stop()

	s.sql("DROP TABLE springhare_inbox")
	require.ErrorContains(s.t, start(outbox.VerifyTables()), "table springhare_inbox")
	s.sql("UPDATE springhare_lease SET format = 2")
	require.ErrorContains(s.t, start(), "springhare_lease says 2, and this release uses 1")
}
