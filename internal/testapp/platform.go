package testapp

import (
	"context"
	"crypto/rand"
	"net/url"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
)

// Vhost returns the name of the broker's vhost.
func (r *Broker) Vhost() string { return brokertest.VhostName(r.t, r.URL) }

// Policy sets the policy "platform" on the queues that match pattern, in a vhost from [New].
func (r *Broker) Policy(pattern string, definition map[string]any) {
	r.t.Helper()
	policy := broker.Policy{Name: "platform", Pattern: pattern, Definition: definition}
	require.NoError(r.t, brokertest.Admin(r.t).SetPolicy(r.t.Context(), r.Vhost(), policy))
}

// As returns a vhost from [New] as applications see it that log in as a new user
// with the given permissions. The bare client may still do anything.
func (r *Broker) As(configure, write, read string) *Broker {
	r.t.Helper()
	admin, user := brokertest.Admin(r.t), "user-"+rand.Text()
	require.NoError(r.t, admin.AddUser(r.t.Context(), user, user))
	r.t.Cleanup(func() { assert.NoError(r.t, admin.DeleteUser(context.Background(), user)) })
	require.NoError(r.t, admin.SetPermissions(r.t.Context(), user, r.Vhost(), configure, write, read))

	address, err := url.Parse(r.URL)
	require.NoError(r.t, err)
	address.User = url.UserPassword(user, user)
	narrow := At(r.t, address.String())
	narrow.direct = r.direct
	return narrow
}
