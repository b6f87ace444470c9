package testapp

import (
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

// NeedsVersion4 skips the test on RabbitMQ 3.
func (r *Broker) NeedsVersion4() {
	r.t.Helper()
	conn, err := amqp.Dial(r.direct)
	require.NoError(r.t, err)
	defer func() { _ = conn.Close() }()
	if version, _ := wire.Text(conn.Properties["version"]); strings.HasPrefix(version, "3.") {
		r.t.Skip("this needs RabbitMQ 4")
	}
}
