package outbox_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/observe"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/dbtest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// These cases are about the box's place in an application, which is the same on every database.

type sqlBox = outbox.Box[*sql.Tx]

func inMemory(t *testing.T) *sqlBox {
	db := dbtest.Database{Driver: "sqlite", DSN: ":memory:"}.Open(t)
	db.SetMaxOpenConns(1)
	return outbox.New(db, outbox.SQLite)
}

func doubler(box *sqlBox) listener.Listener {
	return inbox.Handle(box, "in", func(ctx context.Context, tx *sql.Tx, m *number) error {
		return box.Send(ctx, tx, "", "out", 2*m.Body, template.OrderKey("k"))
	})
}

// The production example's tests do the same under fx.
func TestWithTheKit(t *testing.T) {
	t.Parallel()
	kit, box := haretest.New(t), inMemory(t)
	require.NoError(t, haretest.Start(t, config.Default(), kit.Option(), box.Option()).Listen(doubler(box)))

	for _, id := range []string{"a", "a", "b"} {
		assert.Equal(t, listener.Acked, kit.Deliver("in", 21, template.MessageID(id)).Outcome)
	}
	require.NoError(t, box.Flush(testapp.Context(t)))
	sent := haretest.Sent[int](kit, haretest.Any, haretest.Any)
	require.Len(t, sent, 2)
	assert.Equal(t, 42, sent[0].Body)
	assert.Equal(t, "k", sent[0].OrderKey)
}

func TestTheKitRoutesThroughTheBox(t *testing.T) {
	t.Parallel()
	kit, box := haretest.New(t, haretest.Routing()), inMemory(t)
	app := haretest.Start(t, config.Default(), kit.Option(), box.Option())
	require.NoError(t, app.Listen(
		doubler(box),
		inbox.Handle(box, "out", func(ctx context.Context, tx *sql.Tx, m *number) error {
			require.NoError(t, box.Send(ctx, tx, "", "refused", m.Body))
			return box.Send(ctx, tx, "", "last", m.Body)
		}),
		inbox.Reply(box, "last", func(_ context.Context, _ *sql.Tx, m *number) (int, error) {
			return m.Body + 1, nil
		}, listener.SendTo("", "end")),
		listener.Handle("end", func(context.Context, *number) error { return nil })))

	require.NoError(t, app.Template().Send(t.Context(), "", "in", 21))
	var queues []string
	for _, result := range kit.Run() {
		queues = append(queues, result.Queue)
	}
	assert.Equal(t, []string{"in", "out", "last", "end"}, queues)

	reply, err := template.Request[int](t.Context(), app.Template(), "", "last", 1)
	require.NoError(t, err)
	assert.Equal(t, 2, reply)
}

func TestAskGetsTheReplyOfAnInbox(t *testing.T) {
	t.Parallel()
	kit, box := haretest.New(t), inMemory(t)
	app := haretest.Start(t, config.Default(), kit.Option(), box.Option())
	require.NoError(t, app.Listen(inbox.Reply(box, "in", func(_ context.Context, _ *sql.Tx, m *number) (int, error) { return m.Body, nil })))
	for i := range 5 {
		reply, _ := haretest.Ask[int](kit, "in", i)
		require.NotNil(t, reply)
		assert.Equal(t, i, reply.Body)
	}
}

// tracedLines passes on the trace in the context of each error that is logged.
type tracedLines struct {
	slog.Handler
	traces chan trace.TraceID
}

func (tracedLines) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelError }
func (l tracedLines) WithAttrs([]slog.Attr) slog.Handler             { return l }
func (l tracedLines) Handle(ctx context.Context, _ slog.Record) error {
	select {
	case l.traces <- trace.SpanContextFromContext(ctx).TraceID():
	default:
	}
	return nil
}

func TestARefusalIsLoggedInItsSendersTrace(t *testing.T) {
	t.Parallel()
	box, log := inMemory(t), tracedLines{traces: make(chan trace.TraceID, 1)}
	haretest.Start(t, config.Default(), haretest.New(t, haretest.Routing()).Option(), box.Option(), observe.OpenTelemetry(), framework.Logger(slog.New(log)))
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	require.NoError(t, box.InTx(trace.ContextWithSpanContext(t.Context(), caller), func(ctx context.Context, tx *sql.Tx) error {
		return box.Send(ctx, tx, "", "none", 1)
	}))
	assert.Equal(t, caller.TraceID(), testapp.Next(t, log.traces))
}

func TestTelemetry(t *testing.T) {
	t.Parallel()
	kit, box, reader := haretest.New(t), inMemory(t), sdkmetric.NewManualReader()
	haretest.Start(t, config.Default(), kit.Option(), box.Option(),
		observe.OpenTelemetry(observe.MeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))))
	kit.FailSends("", "refused", template.ErrNacked)
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	require.NoError(t, box.InTx(trace.ContextWithSpanContext(t.Context(), caller), func(ctx context.Context, tx *sql.Tx) error {
		require.NoError(t, box.Send(ctx, tx, "", "refused", 1))
		require.NoError(t, box.Send(ctx, tx, "", "taken", 2, template.Delay(time.Hour)))
		return box.Send(ctx, tx, "", "taken", 3)
	}))

	values := map[string]float64{}
	testapp.Until(t, func() bool {
		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &collected))
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if gauge, ok := m.Data.(metricdata.Gauge[float64]); ok {
				values[m.Name] = gauge.DataPoints[0].Value
			}
		}
		return values["springhare.outbox.refused"] == 1 && values["springhare.outbox.backlog"] == 1
	}, "the refused row to be counted")
	assert.Positive(t, values["springhare.outbox.age"])
	assert.EqualValues(t, 1, values["springhare.outbox.delayed"])
	assert.Contains(t, haretest.Sent[int](kit, "", "taken")[0].HeaderText("traceparent"), caller.TraceID().String())
}

func TestMistakesAreFoundEarly(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t).Open(t)
	for want, box := range map[string]*sqlBox{
		"the database is nil":      outbox.New(nil, outbox.SQLite),
		`"oracle" is not one of`:   outbox.New(db, "oracle"),
		"table prefix":             outbox.New(db, outbox.SQLite, outbox.TablePrefix("a'b")),
		"KeepIDs is 7ns":           outbox.New(db, outbox.SQLite, outbox.KeepIDs(7)),
		"PollInterval is 0s":       outbox.New(db, outbox.SQLite, outbox.PollInterval(0)),
		"SQLite has no busy timeo": outbox.New(dbtest.Database{Driver: "sqlite", DSN: ":memory:"}.Open(t), outbox.SQLite),
	} {
		app, err := framework.New(config.Default(), haretest.New(t).Option(), box.Option())
		if err == nil {
			err = app.Start(t.Context())
		}
		assert.ErrorContains(t, err, want)
	}

	box := inMemory(t)
	assert.ErrorContains(t, box.InTx(t.Context(), nil), "no application has been built")
	app := haretest.Start(t, config.Default(), haretest.New(t).Option(), box.Option())
	_, err := framework.New(config.Default(), box.Option())
	assert.ErrorContains(t, err, "a box serves one application")

	textKey := inbox.Key(func(m *listener.Message[string]) string { return m.Body })
	assert.ErrorContains(t, app.Listen(inbox.Handle(box, "q", func(context.Context, *sql.Tx, *number) error { return nil }, textKey)), "inbox.Key needs a")
	assert.ErrorContains(t, app.Listen(listener.Handle("q", func(context.Context, *number) error { return nil }, textKey)), "inbox.Key is for")
	assert.ErrorContains(t, app.Listen(inbox.Handle[*sql.Tx, int](box, "q", nil)), "is nil")
}

func TestAWrittenFailFastHolds(t *testing.T) {
	t.Parallel()
	s := newStage(t, brokertest.Vhost(t), dbtest.SQLite(t), standard)
	var link *proxy.Proxy
	link, s.URL = proxy.For(t, s.URL)
	link.Refuse()
	brief, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
	defer cancel()
	assert.Error(t, s.build("fail-fast: true").app.Start(brief))
}

func TestTheRelayCountsTowardsALimitOnChannels(t *testing.T) {
	t.Parallel()
	r, box := testapp.New(t), inMemory(t)
	app := r.Run(r.Build(r.Config("requested-channel-max: 2\ntopology.queues: [{name: in}]"), box.Option()))
	testapp.Until(t, func() bool {
		names, err := brokertest.Admin(t).QueueNames(t.Context(), r.Vhost())
		return err == nil && len(names) == 2
	}, "the wake queue")
	assert.ErrorContains(t, app.Listen(doubler(box)), "a connection may have 2 channels")
}

func TestAUserWhoMayOnlyWriteOneExchangePolls(t *testing.T) {
	t.Parallel()
	s, admin := newStage(t, brokertest.Vhost(t), dbtest.SQLite(t), standard), brokertest.Admin(t)
	s.Start("topology.queues: [{name: out, bindings: [{exchange: amq.topic, key: k}]}]")
	user, vhost := rand.Text(), brokertest.VhostName(t, s.URL)
	require.NoError(t, admin.AddUser(s.ctx, user, user))
	t.Cleanup(func() { assert.NoError(t, admin.DeleteUser(s.ctx, user)) })
	require.NoError(t, admin.SetPermissions(s.ctx, user, vhost, "^$", `^amq\.topic$`, "^$"))

	for n := range 2 { // the first relays
		r, cfg := s.open(s), s.Config("")
		cfg.Username, cfg.Password = user, config.Secret(user)
		r.app = s.Run(s.Build(cfg, r.Option()))
		require.NoError(t, r.inTx(func(ctx context.Context, in tx) error { return r.Send(ctx, in, "amq.topic", "k", n) }))
		assert.Equal(t, []int{n}, s.take("out", 1))
		assert.True(t, r.app.Health().Ready)
	}
	testapp.Until(t, func() bool { return s.Log.Count("found by polling") == 1 }, "one line about it")
}

func TestNoDriverIsLinkedUnasked(t *testing.T) {
	t.Parallel()
	const module = "github.com/springhare/springhare/"
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"framework/inbox", module+"framework/haretest").Output()
	require.NoError(t, err)
	assert.Contains(t, string(linked), "framework/outbox")
	assert.NotRegexp(t, "jackc|mysql|sqlite", string(linked))
}

func TestWritersToSQLiteTakeTurns(t *testing.T) {
	t.Parallel()
	const writers, each = 4, 5
	dsn := "file:" + filepath.Join(t.TempDir(), "shop.db") + "?_pragma=busy_timeout(20)&_pragma=journal_mode(wal)"
	kit, box := haretest.New(t), outbox.New(dbtest.Database{Driver: "sqlite", DSN: dsn}.Open(t), outbox.SQLite)
	haretest.Start(t, config.Default(), kit.Option(), box.Option())
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for n := range each {
				assert.NoError(t, box.InTx(t.Context(), func(ctx context.Context, in *sql.Tx) error {
					time.Sleep(30 * time.Millisecond) // work that outlasts the busy timeout
					return box.Send(ctx, in, "", "q", n)
				}))
			}
		})
	}
	all.Wait()
	require.NoError(t, box.Flush(testapp.Context(t)))
	assert.Len(t, haretest.Sent[int](kit, "", "q"), writers*each)
}
