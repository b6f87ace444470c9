package listener_test

import (
	"context"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func doubler(opts ...listener.Option) listener.Listener {
	return listener.Reply("work", func(_ context.Context, m *number) (int, error) {
		switch m.Body {
		case -1:
			return 0, errBoom
		case -2:
			return 0, listener.ErrSkipReply
		}
		m.ReplyWith(template.Header("by", "doubler"))
		return 2 * m.Body, nil
	}, opts...)
}

func TestThousandsOfRequestsAtOnce(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work+"template.reply-timeout: 1m\nlistener.simple.concurrency: 32", doubler())
	ctx := testapp.Context(t)
	var callers sync.WaitGroup
	for i := range 2000 {
		callers.Go(func() {
			reply, err := template.Request[int](ctx, app.Template(), "", "work", i)
			assert.NoError(t, err)
			assert.Equal(t, 2*i, reply)
		})
	}
	callers.Wait()

	whole, err := template.Request[message.Message](ctx, app.Template(), "", "work", 4, template.CorrelationID("mine"))
	require.NoError(t, err)
	assert.Equal(t, []string{"8", "doubler", "mine"}, []string{string(whole.Raw), whole.HeaderText("by"), whole.CorrelationID})
}

func TestARequesterLearnsOfAFinalFailure(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work+"template.reply-timeout: -1\nlistener.simple: {max-deliveries: 2, requeue-delay: 1ms}", doubler())
	_, err := template.Request[int](testapp.Context(t), app.Template(), "", "work", -1)
	var remote *template.RemoteError
	require.ErrorAs(t, err, &remote)
	assert.Equal(t, "boom", remote.Reason)
	r.AwaitReady("work.dlq", 1)
}

func TestWhereRepliesGo(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(`
topology:
	exchanges: [{name: answers}]
	queues: [{name: work}, {name: fixed}, {name: inbox, bindings: [{exchange: answers, key: a/b}]}]`, doubler(listener.SendTo("", "fixed")))
	r.Publish("work",
		amqp.Publishing{Body: []byte("1"), ReplyTo: "inbox", CorrelationId: "c", MessageId: "m"},
		amqp.Publishing{Body: []byte("-2"), ReplyTo: "inbox"},
		amqp.Publishing{Body: []byte("2"), ReplyTo: "answers/a/b", MessageId: "m"},
		amqp.Publishing{Body: []byte("3"), ReplyTo: "vanished"},
		amqp.Publishing{Body: []byte("4")},
	)
	assert.Equal(t, "8", string(r.Take("fixed", 1)[0].Body))
	inbox := r.Take("inbox", 2)
	assert.Equal(t, []string{"2", "c", "4", "m"}, []string{string(inbox[0].Body), inbox[0].CorrelationId, string(inbox[1].Body), inbox[1].CorrelationId})
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Equal(t, []int{0, 0, -1}, []int{r.Ready("work"), r.Ready("inbox"), r.Ready("work.dlq")})
}

func TestARequestWithNowhereToReplyIsParked(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Start(work, doubler())
	r.Fill("work", 1)
	assert.Contains(t, r.Take("work.dlq", 1)[0].Headers["x-exception-message"], "no reply-to")
}

func TestAManualAckWaitsForTheReply(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	attempts := make(chan int, 1000)
	app := r.Start(work+"listener.simple: {acknowledge-mode: manual, requeue-delay: 5ms, max-deliveries: unlimited}",
		listener.Reply("work", func(_ context.Context, m *number) (int, error) {
			attempts <- m.Attempt
			return 1, m.Ack()
		}, listener.SendTo("", "later")))
	r.Fill("work", 1)
	assert.Equal(t, []int{1, 2}, []int{testapp.Next(t, attempts), testapp.Next(t, attempts)}, "the reply is unroutable")
	r.Declare("later", nil)
	r.AwaitReady("later", 1)
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Zero(t, r.Ready("work"))
}

type created struct{ ID int }

func (created) TypeID() string { return "shop.Created" }

func TestSwitchDispatchesByType(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		by  func(*listener.Delivery) string
		tag func(string) template.Option
	}{
		"type id": {listener.ByTypeID, func(s string) template.Option { return template.Header(message.TypeIDHeader, s) }},
		"type":    {listener.ByType, template.Type},
		"header":  {listener.ByHeader("kind"), func(s string) template.Option { return template.Header("kind", s) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := testapp.New(t), testapp.Context(t)
			seen := make(chan created, 1)
			tmpl := r.Start(work+"template.reply-timeout: 1m", listener.Switch("work", c.by, listener.Cases{
				"shop.Created": listener.On(func(_ context.Context, m *listener.Message[created]) error {
					seen <- m.Body
					return nil
				}),
				"ping": listener.OnRequest(func(_ context.Context, m *listener.Message[string]) (string, error) { return m.Body + "!", nil }),
			})).Template()

			require.NoError(t, tmpl.Send(ctx, "", "work", created{7}, c.tag("shop.Created")))
			assert.Equal(t, created{7}, testapp.Next(t, seen))
			reply, err := template.Request[string](ctx, tmpl, "", "work", "hey", c.tag("ping"))
			require.NoError(t, err)
			assert.Equal(t, "hey!", reply)
			require.NoError(t, tmpl.Send(ctx, "", "work", 1, c.tag("other")))
			assert.Equal(t, `no handler for the message type "other"`, r.Take("work.dlq", 1)[0].Headers["x-exception-message"])
		})
	}
}

func TestAnExpiredRequestDoesNotSitOutItsPause(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 0 {
			return listener.RetryAfter(errBoom, time.Hour)
		}
		return nil
	}, byRemainder(1))
	tmpl := r.Start(work+"template.reply-timeout: 2s", l).Template()
	_, err := template.Request[int](testapp.Context(t), tmpl, "", "work", 0)
	require.ErrorIs(t, err, template.ErrNoReply)
	require.NoError(t, tmpl.Send(testapp.Context(t), "", "work", 1))
	assert.Equal(t, []int{0, 1}, []int{testapp.Next(t, seen).Body, testapp.Next(t, seen).Body})
}
