package template_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/template"
)

// messenger is an interface as a service would write it.
type messenger interface {
	Send(ctx context.Context, exchange, key string, body any, opts ...template.Option) error
	template.Requester
	template.Receiver
}

var _ messenger = (*template.Template)(nil)

type fakeMessenger struct{ messenger }

func (fakeMessenger) Request(_ context.Context, _, _ string, body, reply any, _ ...template.Option) error {
	*reply.(*int) = 2 * body.(int)
	return nil
}

func (fakeMessenger) Receive(ctx context.Context, _ string, fn func(context.Context, *template.Received[template.Decoder]) error, _ ...template.ReceiveOption) (bool, error) {
	return true, fn(ctx, &template.Received[template.Decoder]{Body: func(into any) error {
		*into.(*int) = 7
		return nil
	}})
}

func TestAFakeTakesTheTemplatesPlace(t *testing.T) {
	var m messenger = fakeMessenger{}
	got, err := template.Request[int](t.Context(), m, "", "double", 21)
	require.NoError(t, err)
	assert.Equal(t, 42, got)

	_, err = template.Receive(t.Context(), m, "in", func(_ context.Context, r *template.Received[int]) error {
		got = r.Body
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, 7, got)
}
