package main

import (
	"context"
	"io"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestOnlyApplyDeclares(t *testing.T) {
	c := newTool(t, shop)
	for _, args := range [][]string{
		{"queues"}, {"parked", "list", "work"}, {"parked", "replay", "work"}, {"parked", "purge", "work", "-y"},
		{"send", "-k", "work", "-b", "x"}, {"send", "-e", "shop", "-b", "x"},
	} {
		assert.Equal(t, exitNotFound, c.run(args...).code, args)
	}
	assert.Equal(t, -1, c.Ready("work"))

	assert.Equal(t, "Declared 1 exchange, 14 queues and 2 bindings.\n", c.ok("topology", "apply"))
	assert.Subset(t, asJSON[applyReport](c, "topology", "apply").Queues, []string{"work", "audit", "audit.dlq", "audit.retry.10s"})
	c.Declare("other", nil)
	assert.Equal(t, "Showing 0 of 0 messages parked from other.\n", c.ok("parked", "list", "other"))
	assert.Equal(t, -1, c.Ready("other.dlq"))
}

func TestApplyReportsAConflictAndDeclaresTheRest(t *testing.T) {
	c := newTool(t, "dynamic: false\n"+shop)
	c.Declare("audit", amqp.Table{"x-max-length": 1})
	r := c.run("topology", "apply")
	assert.Equal(t, exitRefused, r.code)
	assert.Contains(t, r.stderr, "x-max-length")
	assert.Zero(t, c.Ready("work"))
}

func TestQueues(t *testing.T) {
	const settings = "topology.queues: [{name: work}, {name: work.dlq}, {name: busy}, {name: mine, exclusive: true}]"
	c := newTool(t, settings)
	assert.Equal(t, []string{"mine"}, asJSON[applyReport](c, "topology", "apply").Skipped)
	assert.Regexp(t, `mine +missing`, c.ok("queues"))

	c.Start(settings, listener.Handle("busy", func(context.Context, *listener.Message[int]) error { return nil }))
	c.Fill("work", 2)
	c.park(3)
	assert.Equal(t, []queueState{
		{Name: "work", State: "ok", Ready: 2, Parked: 3}, {Name: "busy", State: "ok", Consumers: 1}, {Name: "mine", State: "exclusive"},
	}, asJSON[[]queueState](c, "queues"))
	assert.Regexp(t, `PARKED\nwork +2 +0 +3\n$`, c.ok("queues", "work"))
}

func TestQueuesShowsWhatTheBrokerCouldNotDeliver(t *testing.T) {
	c := newTool(t, "topology: {exchanges: [{name: shop}], queues: [{name: work}]}")
	c.Declare("work", nil)
	c.Declare("springhare.delay.shop.dlq", nil)
	api := managementAPI(t, map[string]string{"queues": `[
		{"name": "springhare.delay.shop.exit", "messages_dlx": 1}, {"name": "springhare.delay.shop.exit-3", "messages_dlx": 40},
		{"name": "springhare.delay.shop.eu.exit", "messages_dlx": 100}, {"name": "work.retry.ready", "messages_dlx": 2}, {"name": "work"}
	]`})
	assert.Regexp(t, `PARKED +STUCK\nwork +0 +0 +0 +2\nspringhare.delay.shop +0 +0 +0 +41\n$`, c.ok("queues", "--management", api))
}

func TestDrawNeedsNoBroker(t *testing.T) {
	r := runIn(t, `spring.rabbitmq.topology:
  exchanges: [{name: end, type: topic}]
  queues:
    - name: "a\"]<b>\e"
      arguments: {x-dead-letter-exchange: failed}
    - {name: end, type: quorum, bindings: [{exchange: end, key: "x.#|"}]}
`, "topology", "draw")
	assert.Equal(t, `flowchart LR
  n1{{"end<br>(topic)"}}
  n2["#34;a#92;#34;#93;#60;b#62;#92;x1b#34;"]
  n3{{"failed"}}
  n4["end<br>(quorum)"]
  n5["end.dlq"]
  n2 -.->|"dead letters"| n3
  n1 -->|"x.#35;#124;"| n4
  n4 -.->|"parked"| n5
`, r.stdout, r.stderr)
}

func TestSend(t *testing.T) {
	c := newTool(t, "template: {routing-key: work, max-message-size: 1KB}\npublisher-confirm-type: none")
	c.Declare("work", nil)
	report := asJSON[sendReport](c, "send", "-b", `{"id": 7}`, "-H", "a=1=2", "--json-header", `b={"n": [9007199254740993, 0.5]}`,
		"--correlation-id", "c", "--priority", "3", "--expiration", "1h", "--transient")
	require.Equal(t, exitOK, c.pipe("line\n", "send").code)
	require.Equal(t, exitOK, c.pipe("\xff", "send").code)

	got := c.Take("work", 3)
	assert.Equal(t, amqp.Table{"a": "1=2", "b": amqp.Table{"n": []any{int64(9007199254740993), 0.5}}}, got[0].Headers)
	assert.Equal(t, []any{`{"id": 7}`, "application/json", report.MessageID, "c", uint8(3), "3600000", amqp.Transient},
		[]any{string(got[0].Body), got[0].ContentType, got[0].MessageId, got[0].CorrelationId, got[0].Priority, got[0].Expiration, got[0].DeliveryMode})
	assert.Equal(t, []any{"line\n", "text/plain", amqp.Persistent}, []any{string(got[1].Body), got[1].ContentType, got[1].DeliveryMode})
	assert.Equal(t, "application/octet-stream", got[2].ContentType)

	assert.Equal(t, exitNotFound, c.run("send", "-k", "nowhere", "-b", "x").code)
	assert.Contains(t, c.pipe(strings.Repeat("x", 2000), "send").stderr, "template.max-message-size")
}

func TestInterruptEndsTheWaitForInput(t *testing.T) {
	t.Chdir(t.TempDir())
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	assert.Equal(t, result{code: exitInterrupted, stderr: "interrupted\n"}, execute(ctx, stdin, "send", "-k", "work"))
}

func TestBrokerAway(t *testing.T) {
	c := newTool(t, "dynamic: false")
	link, url := proxy.For(t, c.URL)
	away := func(settings, want string) {
		r := toolOn(t, testapp.At(t, url), settings).run("queues", "work")
		assert.Equal(t, exitUnreachable, r.code)
		assert.Contains(t, r.stderr, link.Addr())
		assert.Contains(t, r.stderr, want)
	}
	away("virtual-host: absent", "absent")
	link.BlackHole()
	away("connection-timeout: 200ms", "")
	link.Refuse()
	away("connection-timeout: 1h", "refused")
}

func TestWrongCommandLines(t *testing.T) {
	for _, line := range []string{
		"parked lst", "topology drew", "parked list", "parked list a b", "parked list a.dlq", "parked list a -n 0", "parked list a -n 10001",
		"parked replay a -n 0", "parked replay a --reason=", "parked purge a", "queues " + strings.Repeat("q", 256),
		"parked replay a --id=", "parked list a --from=", "parked replay a --from a", "parked replay --from a --to a",
		"topology move a", "topology move a a", "topology export --retry-delay 5s", "topology check --listen a --management rabbit:15672",
		"send -b x", "send -k a -H b", "send -k a --json-header b=c", "send -k a --expiration -1s",
	} {
		r := runIn(t, "", strings.Fields(line)...)
		assert.Equal(t, exitUsage, r.code, line)
		assert.Contains(t, r.stderr, "--help", line)
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	for commands := []*cobra.Command{newRoot()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		assert.Contains(t, commands[0].Example, commands[0].CommandPath())
	}
}
