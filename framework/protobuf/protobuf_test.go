package protobuf_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/springhare/springhare/framework/protobuf"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func TestProtocolBuffersTravelWithOneOption(t *testing.T) {
	r := testapp.New(t)
	echo := listener.Reply("echo", func(_ context.Context, m *listener.Message[*apipb.Method]) (*apipb.Method, error) {
		m.Body.Name = m.ContentType // which panics if an empty body gives nil
		return m.Body, nil
	})
	tmpl := r.Run(r.Build(r.Config("topology.queues: [{name: echo}]"), protobuf.Option()), echo).Template()
	ctx, method := testapp.Context(t), &apipb.Method{RequestTypeUrl: "u"}
	encoded, err := proto.Marshal(method)
	require.NoError(t, err)

	for _, c := range []struct {
		body                    any
		given, arrives, wantURL string
	}{
		{method, "", protobuf.ContentType, "u"},
		{&apipb.Method{}, "", protobuf.ContentType, ""},
		{method, "application/x-protobuf", "application/x-protobuf", "u"},
		{encoded, "", message.Bytes, "u"},
		{map[string]string{"requestTypeUrl": "u", "newer": "field"}, "", message.JSON, "u"},
	} {
		got, err := template.Request[*apipb.Method](ctx, tmpl, "", "echo", c.body, template.ContentType(c.given))
		require.NoError(t, err)
		assert.Equal(t, []string{c.arrives, c.wantURL}, []string{got.GetName(), got.GetRequestTypeUrl()})
	}

	err = tmpl.Send(ctx, "", "echo", struct{}{}, template.ContentType(protobuf.ContentType))
	require.ErrorIs(t, err, template.ErrInvalid)
	assert.ErrorContains(t, err, "does not handle a struct {}")
}
