package config_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
)

func TestTextArrivesAsTyped(t *testing.T) {
	for _, typed := range []string{"1111", "0123", "1e5", "1.10", "true", "no", "2024-01-02", "0x1F", "1_000", "a$b{c}", "pä§"} {
		assert.Equal(t, config.Secret(typed), yml("spring.rabbitmq.password: "+typed).load(t).Password)
		assert.Equal(t, config.Secret(typed), props("password="+typed).load(t).Password)
	}
}

func TestValues(t *testing.T) {
	loadCases{
		"durations": {
			rabbit("requested-heartbeat: 30, connection-timeout: 30, channel-rpc-timeout: PT2M, template.send-timeout: 1d"),
			values{"requested-heartbeat": "30s", "connection-timeout": "30ms", "channel-rpc-timeout": "2m0s", "template.send-timeout": "24h0m0s"},
		},
		"keywords": {
			rabbit("address-shuffle-mode: In-Order, listener.simple: {prefetch: AUTO, max-deliveries: unlimited, rate-limit: 120/m, retry.delays: [5s, 100]}"),
			values{
				"address-shuffle-mode": "inorder", "listener.simple.prefetch": "auto", "listener.simple.max-deliveries": "unlimited",
				"listener.simple.rate-limit": "2/s", "listener.simple.retry.delays": "[5s 100ms]",
			},
		},
		"empty": {
			props("port=", "addresses=", "virtual-host=", "password=", "listener=", "listener.simple.prefetch="),
			values{"addresses": "[localhost:5672]", "virtual-host": "/", "password": "", "listener.simple.prefetch": "auto"},
		},
		"the first address decides": {
			rabbit(`addresses: "amqps://u:p:q@a/v/w, x:y@[::1]:1/z", username: n, password: "${UNSET}", virtual-host: n`),
			values{"addresses": "[a:5671 [::1]:1]", "username": "u", "password": "p:q", "virtual-host": "v/w", "ssl.enabled": "true"},
		},
		"amqp beats ssl.enabled": {rabbit(`addresses: "amqp://a/", ssl.enabled: true, virtual-host: n`), values{"addresses": "[a:5672]", "virtual-host": "/"}},
		"comma in a list item":   {rabbit(`addresses: ["u:a,b@h"]`), values{"password": "a,b"}},
		"IPv6 host":              {props("host=::1", "ssl.enabled=on"), values{"addresses": "[[::1]:5671]"}},
		"application name":       {yml("spring.application.name: till"), values{"connection-name": "till"}},
		"returns off":            {props("publisher-returns=false"), values{"template.mandatory": "false"}},
		"mandatory decides":      {props("publisher-returns=false", "template.mandatory=true"), values{"template.mandatory": "true"}},
		"confirms off":           {props("publisher-confirms=false"), values{"publisher-confirm-type": "none"}},
		"successor wins":         {props("publisher-confirm-type=simple", "publisher-confirms=false"), values{"publisher-confirm-type": "simple"}},
		"max-retries":            {props("listener.simple.retry.max-retries=3"), values{"listener.simple.retry.max-attempts": "4"}},
		"retired key in a stronger source": {
			props("listener.simple.batch-size=2").with("$SPRING_RABBITMQ_LISTENER_TRANSACTION_SIZE", "7"), values{"listener.simple.batch-size": "2"},
		},
		"retired key in a profile": {
			props("publisher-confirm-type=correlated").with("application-default.yml", "spring.rabbitmq.publisher-confirms: false"),
			values{"publisher-confirm-type": "correlated"},
		},
		"Boot 4's name beats Boot 3's": {
			props("listener.simple.retry.max-retries=1").with("$SPRING_RABBITMQ_LISTENER_SIMPLE_RETRY_MAX_ATTEMPTS", "9"),
			values{"listener.simple.retry.max-attempts": "2"},
		},
		"two current names go by their source": {
			props("listener.type=direct", "listener.direct.concurrency=2").with("$SPRING_RABBITMQ_LISTENER_DIRECT_CONSUMERS_PER_QUEUE", "3"),
			values{"listener.direct.consumers-per-queue": "3"},
		},
		"a login in each address":  {props("addresses=u:p@a, u:p@b, amqp://u@c"), values{"addresses": "[a:5672 b:5672 c:5672]"}},
		"addresses over two lines": {yml("spring.rabbitmq.addresses: a:1,\n  host:2"), values{"addresses": "[a:1 host:2]"}},
		"a key's name in a value": {
			props("username=${spring.rabbitmq.host:u}", "template.routing-key=type:order"), values{"username": "u", "template.routing-key": "type:order"},
		},
		"keys in brackets": {
			yml("logging.level:\n  [a.b]: debug\nspring.rabbitmq.listener.simple.consumer-arguments:\n  [A.b]: 1"),
			values{"listener.simple.consumer-arguments": "map[A.b:1]"},
		},
		"direct": {
			props("listener.type=direct", "listener.direct.consumers-per-queue=3", "listener.simple.prefetch=1"),
			values{"listener.direct.consumers-per-queue": "3", "listener.direct.prefetch": "auto", "listener.direct.missing-queues-fatal": "false"},
		},
		"unused placeholders": {props("addresses=a", "host=${X}", "stream.host=${X}", "ssl.key-store=${X}", "own=${X}"), values{"addresses": "[a:5672]"}},
	}.run(t)
}

func TestNotices(t *testing.T) {
	for line, want := range map[string]string{
		"cache.channel.size=5":                     "has no effect",
		"listener.simple.observation-enabled=true": "framework/observe",
		"listener.simple.prefetch=0":               "taken as auto",
		"listener.direct.prefetch=5":               "listener.type is simple",
		"ssl.trust-store=ca.p12":                   "TLS is off",
		"password='quoted'":                        "used as typed",

		"vhost=x":          "did you mean virtual-host",
		"host=":            "means localhost",
		"ssl.pinning=true": "left to the application",
	} {
		notices := props(line).load(t).Notices()
		require.Len(t, notices, 1, line)
		assert.Contains(t, notices[0], "application.properties:1: spring.rabbitmq.")
		assert.Contains(t, notices[0], want)
	}
}

func TestGivingUpAGuaranteeIsAWarning(t *testing.T) {
	assert.Empty(t, config.Default().Warnings())
	for _, line := range []string{
		"publisher-confirm-type=none", "publisher-confirms=false", "publisher-returns=false", "template.mandatory=false", "template.persistent=false",
		"listener.simple.acknowledge-mode=none", "listener.named[0].acknowledge-mode=NONE", "listener.simple.max-deliveries=unlimited",
		"ssl.verify-hostname=false", "ssl.validate-server-certificate=false",
	} {
		cfg := props(line, "ssl.enabled=true", "listener.named[0].name=a").load(t)
		key, _, _ := strings.Cut(line, "=")
		require.Len(t, cfg.Warnings(), 1, line)
		assert.Contains(t, cfg.Warnings()[0], "application.properties:1: spring.rabbitmq."+key+": ")
		assert.Empty(t, cfg.Notices())
	}
	fromCode := config.Default()
	fromCode.Template.Confirm = false
	assert.Len(t, fromCode.Warnings(), 1)
}

func TestTopologyKeepsCaseDotsAndTypes(t *testing.T) {
	want := config.Topology{
		Exchanges: []config.Exchange{{Name: "Shop", Type: "headers", Transient: true}},
		Queues: []config.Queue{{
			Name: "Orders.Created", Type: config.Quorum, MessageTTL: time.Minute,
			Arguments: map[string]any{"x-expires": int64(2592000000), "A.b": true, "a.B": "007", "in": map[string]any{"l": []any{1.5, "x"}}},
			Bindings:  []config.Binding{{Exchange: "Shop", Key: "0123"}},
		}},
	}
	assert.Equal(t, want, rabbit(`topology: {exchanges: [{name: Shop, type: HEADERS, durable: false}], queues: [{
		name: Orders.Created, type: quorum, messageTtl: 1m, bindings: [{exchange: Shop, key: 0123}],
		arguments: {x-expires: 2592000000, A.b: true, a.B: 007, in: {l: [1.5, x]}}}]}`).load(t).Topology)

	q := "topology.queues[0]."
	assert.Equal(t, want.Queues, props(q+"name=Orders.Created", q+"type=quorum", q+"message-ttl=60000",
		q+"bindings[0].exchange=Shop", q+"bindings[0].key=0123", q+"arguments.x-expires=${TTL:2592000000}",
		q+"arguments.A.b=true", q+"arguments[a.B]=007", q+"arguments[in].l[1]=x", q+"arguments[in].l[0]=1.5").load(t).Topology.Queues)

	quoted := rabbit(`topology.queues: [{name: q, arguments: {n: "5"}}]`).load(t)
	assert.Equal(t, map[string]any{"n": "5"}, quoted.Topology.Queues[0].Arguments)
}

func TestListenerFor(t *testing.T) {
	cfg := rabbit(`listener: {simple: {prefetch: 5, max-concurrency: 4, retry.delays: 1s, consumer-arguments: {a: {b: 1}}},
		named: [{name: orders, concurrency: 16}]}`).load(t)
	inCode := func(l *config.Listener) {
		l.Concurrency, l.Exclusive, l.Retry.Delays[0] = 2, true, time.Hour
		l.ConsumerArguments["a"].(map[string]any)["b"] = 2
	}
	orders, err := friend.Of[config.Config]().ListenerFor(cfg, "orders", inCode)
	require.NoError(t, err)
	assert.Equal(t, []any{5, 16, 0, true}, []any{orders.Prefetch, orders.Concurrency, orders.MaxConcurrency, orders.Exclusive})

	other, err := friend.Of[config.Config]().ListenerFor(cfg, "other", inCode)
	require.NoError(t, err)
	assert.Equal(t, []int{2, 4}, []int{other.Concurrency, other.MaxConcurrency})
	assert.Equal(t, []time.Duration{time.Second}, cfg.Listener.Retry.Delays)
	assert.Equal(t, map[string]any{"a": map[string]any{"b": int64(1)}}, cfg.Listener.ConsumerArguments)

	_, err = friend.Of[config.Config]().ListenerFor(cfg, "other", func(l *config.Listener) { l.Retry.Enabled = true })
	require.ErrorContains(t, err, "spring.rabbitmq.listener.simple.retry.delays")

	require.NoError(t, friend.Of[config.Config]().CheckListeners(cfg, []string{"orders"}))
	require.EqualError(t, friend.Of[config.Config]().CheckListeners(cfg, []string{"audit", "order"}),
		`application.yml:2: spring.rabbitmq.listener.named[0].name: no listener is named "orders"; did you mean "order"?`)
}

func TestResolve(t *testing.T) {
	name, err := yml("app.queueName: q-${STAGE:dev}").load(t).Resolve("${app.queue-name}.in")
	require.NoError(t, err)
	assert.Equal(t, "q-dev.in", name)

	t.Setenv("QUEUE", "env")
	name, err = config.Default().Resolve("${QUEUE}")
	require.NoError(t, err)
	assert.Equal(t, "env", name)

	_, err = config.Default().Resolve("${UNSET}")
	require.ErrorContains(t, err, "${UNSET}")
}

func TestBind(t *testing.T) {
	type Route struct{ To string }
	type App struct {
		Route
		APIKey      config.Secret
		GracePeriod time.Duration
		Kept        string
		Small       int8
		Renamed     bool `mapstructure:"on"`
		Peer        netip.Addr
		Ports       []int
		Routes      []Route
		Labels      map[string]string
		Limits      map[string]*Route
		Free        any
		Next, None  *App
	}
	cfg := yml(`app: {to: top, api-key: 0123, small: 1, on: yes, peer: "::1", ports: "1, ${P:2}", routes: [{to: a}, {to: b}], unbound: "${UNSET}",
  labels: {Team.Name: x, Tier: a}, limits: {Gold: {to: g}}, free: {K: [1]}, next.small: 3}
bad: {small: 300, api-key: "${UNSET}"}`).with("$APP_GRACE_PERIOD", "5s").with("$APP_LABELS_TIER", "b").load(t)

	app := App{Kept: "k", Ports: []int{7, 8, 9}}
	require.NoError(t, cfg.Bind("app", &app))
	assert.Equal(t, App{
		Route: Route{"top"}, APIKey: "0123", GracePeriod: 5 * time.Second, Kept: "k", Small: 1, Renamed: true, Peer: netip.IPv6Loopback(),
		Ports: []int{1, 2}, Routes: []Route{{"a"}, {"b"}}, Labels: map[string]string{"Team.Name": "x", "Tier": "b"},
		Limits: map[string]*Route{"Gold": {"g"}}, Free: map[string]any{"K": []any{int64(1)}}, Next: &App{Small: 3},
	}, app)

	var to string
	require.NoError(t, cfg.Bind("app.routes[1].to", &to))
	assert.Equal(t, "b", to)

	var root struct{ App struct{ Small int } }
	require.NoError(t, cfg.Bind("", &root))
	assert.Equal(t, 1, root.App.Small)

	err := cfg.Bind("bad", &app)
	require.ErrorContains(t, err, "application.yml:3: bad.small: is not a valid int8")
	require.ErrorContains(t, err, "bad.api-key: placeholder ${UNSET}")
	require.ErrorContains(t, cfg.Bind("app", app), "pointer")
	require.ErrorContains(t, cfg.Bind("app", &struct{ To *url.URL }{}), "app.to: is one value, but a url.URL has no UnmarshalText")
}

func TestBindFillsEmbeddedPointers(t *testing.T) {
	type Route struct{ To string }
	type Unset struct{ Other string }
	type Loop struct {
		*Loop
		Small int
	}
	type hidden struct{ To string }
	cfg := yml("app: {to: a, small: 1}\nnamed.route.to: b").load(t)

	var app struct {
		*Route
		*Unset
		*Loop
	}
	require.NoError(t, cfg.Bind("app", &app))
	assert.Equal(t, &Route{"a"}, app.Route)
	assert.Equal(t, &Loop{Small: 1}, app.Loop)
	assert.Nil(t, app.Unset)
	require.NoError(t, cfg.Bind("named", &app))
	assert.Equal(t, "b", app.To)

	var squashed struct {
		*Loop  `mapstructure:"-"`
		hidden `mapstructure:",squash"`
	}
	require.NoError(t, cfg.Bind("app", &squashed))
	assert.Equal(t, "a", squashed.To)
	assert.Nil(t, squashed.Loop)
	var pointer struct {
		*Route `mapstructure:",squash"`
	}
	require.NoError(t, cfg.Bind("app", &pointer))
	assert.Equal(t, "a", pointer.To)

	require.ErrorContains(t, cfg.Bind("app", &struct{ *hidden }{}), "hidden cannot be filled")
	require.NoError(t, cfg.Bind("named", &struct{ *hidden }{}))
}

func TestPrintingRevealsNoSecret(t *testing.T) {
	cfg := props("addresses=u:hush@h", "password=hush", "stream.password=hush", "own=hush").with("$TOKEN", "hush").load(t)
	cfg.SSL.PrivateKey, cfg.SSL.KeyStore = "-----BEGIN hush", "base64:hush"

	var out strings.Builder
	for _, v := range []any{cfg, *cfg, cfg.Password, cfg.SSL, cfg.Settings(), cfg.Notices()} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
			fmt.Fprintf(&out, verb, v)
		}
		require.NoError(t, json.NewEncoder(&out).Encode(v))
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	assert.False(t, strings.Contains(out.String(), "hush") || strings.Contains(out.String(), fmt.Sprintf("%x", "hush")))
}

func TestAnOverrideLeavesTheOtherNamesOfAMap(t *testing.T) {
	type Route struct{ To string }
	type App struct {
		Labels    map[string]string
		Routes    map[string][]Route
		MyRoutes  []Route
		MyNumbers []any
	}
	cfg := yml(`
app: {labels: {/a: one, /a/: two}, routes: {"*": [{to: a}], "#": [{to: b}, {to: c}]}, my-routes: [{to: a}, {to: b}], my-numbers: [1, 2]}
spring.rabbitmq: {listener.simple.consumer-arguments: {ID: 1, id: 2}, topology.queues: [{name: a, type: quorum}, {name: b}]}
---
app: {labels: {/a/: three}, routes: {"#": [{to: d}]}, myRoutes: [{to: c}], myNumbers: [3]}
spring.rabbitMQ: {listener.simple.consumerArguments: {id: 3}, topology.queues: [{name: c}]}`).load(t)

	var app App
	require.NoError(t, cfg.Bind("app", &app))
	assert.Equal(t, App{
		Labels: map[string]string{"/a": "one", "/a/": "three"}, Routes: map[string][]Route{"*": {{"a"}}, "#": {{"d"}}},
		MyRoutes: []Route{{"c"}}, MyNumbers: []any{int64(3)},
	}, app)
	assert.Equal(t, map[string]any{"ID": int64(1), "id": int64(3)}, cfg.Listener.ConsumerArguments)
	assert.Equal(t, []config.Queue{{Name: "c"}}, cfg.Topology.Queues)
}

func TestAnEmptyValueLeavesAPointerAsItIs(t *testing.T) {
	type App struct {
		Unset, Kept, Zero *time.Duration
		Peer              *netip.Addr
		Text              *string
	}
	cfg := yml(`app: {unset: "${UNSET:}", kept: ~, zero: 0, peer: "::1", text: ""}`).load(t)
	app := App{Kept: new(time.Second)}
	require.NoError(t, cfg.Bind("app", &app))
	assert.Equal(t, App{Kept: new(time.Second), Zero: new(time.Duration), Peer: new(netip.IPv6Loopback()), Text: new("")}, app)
}
