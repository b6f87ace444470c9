package template_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func TestBodiesAndDefaults(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work + "template.routing-key: work")
	for _, body := range []any{"héllo", []byte{0, 255}, nil, order{7}} {
		require.NoError(t, app.Template().SendDefault(testapp.Context(t), body))
	}
	ids := map[string]bool{}
	got := r.Take("work", 4)
	for i, want := range [][2]string{{"text/plain", "héllo"}, {"application/octet-stream", "\x00\xff"}, {"", ""}, {"application/json", `{"id":7}`}} {
		assert.Equal(t, want, [2]string{got[i].ContentType, string(got[i].Body)})
		assert.Equal(t, amqp.Persistent, got[i].DeliveryMode)
		ids[got[i].MessageId] = true
	}
	assert.Len(t, ids, 4)
	assert.Len(t, app.Health().Connections, 1, "a service that only sends opens no consuming connection")
}

func TestOptionsSetEveryProperty(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	cfg, at := r.Config(work), time.Unix(1_700_000_000, 0)
	require.NoError(t, r.Run(r.Build(cfg)).Template().Send(testapp.Context(t), "", "work", "é",
		template.Header("month", 30*24*time.Hour), template.Header("tags", []string{"a"}), template.Header("nested", map[string]uint{"n": 1 << 40}),
		template.ContentType("text/csv"), template.ContentEncoding("ISO-8859-1"), template.MessageID("m"), template.CorrelationID("c"),
		template.ReplyTo("inbox"), template.Type("t"), template.UserID(cfg.Username), template.AppID("a"), template.Timestamp(at),
		template.Priority(3), template.Expiration(time.Hour), template.Persistent(false)))

	got := r.Take("work", 1)[0]
	got.Acknowledger, got.DeliveryTag = nil, 0
	assert.Equal(t, amqp.Delivery{
		Headers:     amqp.Table{"month": int64(2_592_000_000), "tags": []any{"a"}, "nested": amqp.Table{"n": int64(1 << 40)}},
		ContentType: "text/csv", ContentEncoding: "ISO-8859-1", MessageId: "m", CorrelationId: "c", ReplyTo: "inbox", Type: "t",
		UserId: cfg.Username, AppId: "a", Timestamp: at, Priority: 3, Expiration: "3600000", DeliveryMode: amqp.Transient,
		RoutingKey: "work", Body: []byte{0xe9},
	}, got)
}

func TestEachMistakeGetsItsOwnErrorAndHarmsNoOtherSend(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(`
template.max-message-size: 1KB
topology:
	exchanges: [{name: hidden, internal: true}]
	queues: [{name: work}, {name: full, max-length: 1}]`).Template()
	require.NoError(t, tmpl.Send(ctx, "", "full", 1))
	long, cycle := strings.Repeat("x", 256), map[string]any{}
	cycle["self"] = cycle
	outcomes := []error{
		template.ErrInvalid, template.ErrUnroutable, template.ErrNoExchange, template.ErrNacked,
		template.ErrRefused, template.ErrNotSent, template.ErrUnconfirmed,
	}

	var good []*template.Pending
	for _, c := range []struct {
		want          error
		text          string
		exchange, key string
		body          any
		option        template.Option
	}{
		{template.ErrUnroutable, `key "nowhere"`, "", "nowhere", 1, nil},
		{template.ErrNoExchange, `exchange "missing"`, "missing", "work", 1, nil},
		{template.ErrNacked, `"full"`, "", "full", 1, nil},
		{template.ErrRefused, "internal exchange", "hidden", "work", 1, nil},
		{template.ErrRefused, "user_id", "", "work", 1, template.UserID("somebody")},
		{template.ErrInvalid, "routing key", "", long, 1, nil},
		{template.ErrInvalid, "correlation id", "", "work", 1, template.CorrelationID(long)},
		{template.ErrInvalid, "256 bytes", "", "work", 1, template.Header(long, 1)},
		{template.ErrInvalid, "headers take", "", "work", 1, template.Header("big", strings.Repeat("x", 120_000))},
		{template.ErrInvalid, "elements", "", "work", 1, template.Header("list", make([]int8, 9000))},
		{template.ErrInvalid, "nested", "", "work", 1, template.Header("cycle", cycle)},
		{template.ErrInvalid, "cannot carry", "", "work", 1, template.Header("order", order{})},
		{template.ErrInvalid, "CC", "", "work", 1, template.Header("CC", "other")},
		{template.ErrInvalid, "max-message-size", "", "work", make([]byte, 1025), nil},
		{template.ErrInvalid, "chan int", "", "work", make(chan int), nil},
		{template.ErrInvalid, "48 days", "", "work", 1, template.Delay(50 * 24 * time.Hour)},
		{template.ErrUnroutable, "nowhere", "", "nowhere", 1, template.Delay(time.Second)},
		{template.ErrNoExchange, "missing", "missing", "work", 1, template.Delay(time.Second)},
	} {
		for range 20 {
			good = append(good, tmpl.SendAsync(ctx, "", "work", len(good)))
		}
		var opts []template.Option
		if c.option != nil {
			opts = append(opts, c.option)
		}
		err := tmpl.Send(ctx, c.exchange, c.key, c.body, opts...)
		assert.ErrorContains(t, err, c.text)
		for _, outcome := range outcomes {
			assert.Equal(t, errors.Is(c.want, outcome), errors.Is(err, outcome), "%v is %v", err, outcome)
		}
	}
	for _, p := range good {
		require.NoError(t, p.Wait(ctx))
	}
	for i, d := range r.Take("work", len(good)) {
		require.Equal(t, strconv.Itoa(i), string(d.Body))
	}
	assert.Zero(t, r.Ready("work"))
	assert.NoError(t, tmpl.Send(ctx, "", "nowhere", 1, template.Mandatory(false)))
}

func TestReturnsFindTheirCallerWhenIDsRepeat(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(`
topology:
	exchanges: [{name: sorter, type: headers}]
	queues: [{name: work, type: quorum, bindings: [{exchange: sorter, arguments: {wanted: true}}]}]`).Template()
	var callers sync.WaitGroup
	for caller := range 32 {
		callers.Go(func() {
			for i := range 20 {
				wanted := (caller+i)%3 == 0
				err := tmpl.Send(ctx, "sorter", "", "same", template.MessageID("same"), template.Header("wanted", wanted))
				assert.Equal(t, !wanted, errors.Is(err, template.ErrUnroutable), err)
			}
		})
	}
	callers.Wait()
}

func TestManyExchangesShareFewChannels(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	const n = 150
	var exchanges config.Topology
	for i := range n {
		exchanges.Exchanges = append(exchanges.Exchanges, config.Exchange{Name: fmt.Sprint("tenant-", i), Transient: true})
	}
	tmpl := r.Run(r.Build(r.Config("requested-channel-max: 8"), framework.Topology(exchanges))).Template()
	pending := make([]*template.Pending, 2000)
	for i := range pending { // the first n exist, and each other one is new and missing
		pending[i] = tmpl.SendAsync(ctx, fmt.Sprint("tenant-", i%(2*n)), "", i, template.Mandatory(false))
	}
	for i, p := range pending {
		if i%(2*n) < n {
			require.NoError(t, p.Wait(ctx))
		} else {
			require.ErrorIs(t, p.Wait(ctx), template.ErrNoExchange)
		}
	}
}

func TestSendAsync(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]framework.Option{
		"plain":           nil,
		"with middleware": {framework.SendMiddleware(func(next template.Sender) template.Sender { return next })},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			app := r.Run(r.Build(r.Config(work+"template.max-in-flight: 16"), opts...))
			tmpl, buffer := app.Template(), make([]byte, 10_000)
			for i := range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				buffer[0] = byte(i)
				tmpl.SendAsync(ctx, "", "work", buffer[:1+50*i])
				cancel() // as the end of an HTTP request would
			}
			assert.ErrorIs(t, tmpl.SendAsync(t.Context(), "", "awaited", 1).Wait(t.Context()), template.ErrUnroutable)
			tmpl.SendAsync(t.Context(), "", "forgotten", 1)

			require.NoError(t, app.Stop(testapp.Context(t)))
			for i, d := range r.Take("work", 200) {
				require.Equal(t, []int{i, 1 + 50*i}, []int{int(d.Body[0]), len(d.Body)})
			}
			assert.Equal(t, []int{1, 0}, []int{r.Log.Count("forgotten"), r.Log.Count("awaited")})
			for _, err := range []error{tmpl.Send(t.Context(), "", "work", 1), tmpl.SendAsync(t.Context(), "", "work", 1).Wait(t.Context())} {
				assert.ErrorIs(t, err, template.ErrClosed)
				assert.ErrorIs(t, err, template.ErrNotSent)
			}
		})
	}
}

func TestAPanicInMiddlewareFailsAnAsyncSend(t *testing.T) {
	t.Parallel()
	r := testapp.At(t, "amqp://127.0.0.1:1") // never dialled
	app := r.Build(r.Config(""), framework.SendMiddleware(func(template.Sender) template.Sender {
		return func(context.Context, *template.Outgoing) error { panic("boom") }
	}))
	assert.ErrorContains(t, app.Template().SendAsync(t.Context(), "", "work", 1).Wait(t.Context()), "boom")
}

func TestTheFileCanOptOut(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work + "publisher-confirm-type: none\ntemplate: {mandatory: false, persistent: false, message-ids: false}")
	require.NoError(t, app.Template().Send(t.Context(), "missing", "", 1))
	require.NoError(t, app.Template().Send(t.Context(), "", "work", 1))
	assert.ErrorIs(t, app.Template().Send(t.Context(), "", "work", func() {}), template.ErrInvalid)
	got := r.Take("work", 1)[0]
	assert.Equal(t, []any{amqp.Transient, ""}, []any{got.DeliveryMode, got.MessageId})
	testapp.Until(t, func() bool { return r.Log.Count("missing") == 1 }, "the failure in the log")
	assert.Zero(t, r.Log.Count("func()"), "Send has returned that one")
}

func TestProducerBatchesStayWithinTheLargestMessage(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(work + "template: {batch-size: 1000, max-message-size: 1KB}").Template()
	var pending []*template.Pending
	for range 1000 {
		pending = append(pending, tmpl.SendAsync(ctx, "", "work", "a"))
	}
	for _, p := range pending {
		require.NoError(t, p.Wait(ctx))
	}
	for _, d := range r.Take("work", r.Ready("work")) {
		assert.LessOrEqual(t, len(d.Body), 1024)
	}
}

func TestProducerBatchesKeepUnlikeMessagesApart(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(work + "template.batch-size: 10").Template()
	require.NoError(t, tmpl.Send(ctx, "", "work", "alone"), "a lone send does not wait for company")
	assert.Equal(t, "alone", string(r.Take("work", 1)[0].Body))

	var pending []*template.Pending
	for i := range 60 {
		pending = append(pending, tmpl.SendAsync(ctx, "", []string{"work", "nowhere"}[i/30], i, template.Header("group", i/5)))
	}
	for i, p := range pending {
		assert.Equal(t, i >= 30, errors.Is(p.Wait(ctx), template.ErrUnroutable))
	}
	perGroup := map[any]int32{}
	for _, d := range r.Take("work", r.Ready("work")) {
		parts, _ := d.Headers["amqp_batchSize"].(int32)
		perGroup[d.Headers["group"]] += max(parts, 1)
	}
	assert.Len(t, perGroup, 6)
	for _, n := range perGroup {
		assert.EqualValues(t, 5, n)
	}
}
