package main

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/cmd/springhare/internal/audit"
	"github.com/springhare/springhare/cmd/springhare/internal/management"
)

// managementAPI stands in for the broker's, with the JSON for each kind of thing.
func managementAPI(t *testing.T, answers map[string]string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method)
		_, _ = io.WriteString(w, cmp.Or(answers[strings.Split(r.URL.Path, "/")[2]], "[]"))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (c tool) check(args ...string) (report audit.Report) {
	c.t.Helper()
	r := c.run(append([]string{"topology", "check", "--json"}, args...)...)
	require.NoError(c.t, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	assert.Equal(c.t, min(len(report.Problems), 1)*exitDiffers, r.code)
	return report
}

func TestCheckComparesAndChangesNothing(t *testing.T) {
	const settings = `topology:
	exchanges: [{name: shop, type: topic}]
	queues:
		- {name: work, max-length: 10, bindings: [{exchange: billing}]}
		- {name: audit, type: quorum}`
	c := newTool(t, settings)
	c.Declare("work", amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
	problems := c.check().Problems
	require.Len(t, problems, 4)
	assert.Equal(t, []string{`the exchange "shop" does not exist`, `the queue "audit" does not exist`}, problems[:2])
	assert.Regexp(t, `"work" differs: .*x-max-length.*'10' but current is '5'`, problems[2])
	assert.Equal(t, `the exchange "billing" does not exist`, problems[3])
	assert.Equal(t, problems, c.check().Problems)
	assert.Equal(t, -1, c.Ready("audit.dlq"))

	c.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete("work", false, false, false)
		return cmp.Or(err, ch.ExchangeDeclare("billing", "fanout", true, false, false, false, nil))
	})
	c.Start(settings)
	assert.Equal(t, "warning: bindings and policies were not checked; pass --management\nFound 0 problems and 1 warning.\n", c.ok("topology", "check"))

	narrow := toolOn(t, c.As("", "", ".*"), settings).check("--delayed", "shop")
	assert.Subset(t, narrow.Problems, []string{
		`the listener of "work": the queue "work.dlq" does not exist, and this service may not declare it`,
		`the user has no write permission on "shop"`,
	})
	assert.Contains(t, narrow.Problems[0], "delayed sends need queues")
}

func TestCheckFindsHarmfulPolicies(t *testing.T) {
	const settings = "topology.queues: [{name: work, type: quorum}]\nlistener.simple.retry.delays: [1m]\n"
	c := newTool(t, settings)
	c.Start(settings)
	check := func(t *testing.T, kind, pattern, definition string) audit.Report {
		policies, err := json.Marshal([]any{
			management.Policy{Name: "low", Vhost: c.Vhost(), Pattern: "^$", ApplyTo: "all", Priority: 7},
			management.Policy{Name: "elsewhere", Vhost: "other", ApplyTo: "all", Priority: 9, Definition: map[string]any{"expires": 1}},
			map[string]any{"name": "p", "vhost": c.Vhost(), "pattern": pattern, "apply-to": "queues", "definition": json.RawMessage(definition)},
		})
		require.NoError(t, err)
		return c.check("--delayed", "amq.topic", "--management", managementAPI(t, map[string]string{kind: string(policies), "queues": `[
			{"name": "work", "type": "quorum", "durable": true, "arguments": {"x-queue-type": "quorum", "x-dead-letter-exchange": ""}}]`}))
	}
	for _, want := range []struct{ pattern, definition, problem, warning string }{
		{"^work", `{"expires": 60000}`, `expires deletes a queue with its messages, on "work.dlq" "work.retry.10s"`, ""},
		{`^(?!amq\.).*dlq`, `{"message-ttl": 1000}`, "message-ttl removes parked messages", ""},
		{"retry", `{"message-ttl": 30000}`, `ends a wait early, on "work.retry.1m" "work.retry.5m"`, ""},
		{"work.dlq", `{"max-length": 5, "overflow": "drop-head"}`, "drops the oldest", ""},
		{"retry", `{"overflow": "drop-head"}`, "turns off at-least-once", ""},
		{".*", `{"dead-letter-routing-key": "dead"}`, `replaces the key that a message was sent with, on "springhare.delay.amq.topic.`, ""},
		{"work.dlq", `{"max-length": 5}`, "", "holds up the service"},
		{"^work", `{"delivery-limit": 5}`, "", "other tools"},
	} {
		report := check(t, "policies", want.pattern, want.definition)
		assert.Contains(t, strings.Join(report.Problems, "\n"), want.problem)
		assert.Equal(t, want.problem == "", len(report.Problems) == 0, report.Problems)
		assert.Contains(t, strings.Join(report.Warnings, "\n"), want.warning)
		assert.Contains(t, report.Shield, `--priority 8 `)
		assert.Contains(t, report.Shield, `'^(springhare\.delay\.amq\.topic\.[^.]+|work\.dlq|work\.retry\.[^.]+)$'`)
	}
	assert.Contains(t, check(t, "policies", "^work$", `{"dead-letter-exchange": "dlx"}`).Warnings[0], "own argument")

	harmless := audit.Report{Problems: []string{}, Warnings: []string{}}
	assert.Equal(t, harmless, check(t, "policies", ".*", `{"expires": 1, "queue-mode": "lazy"}`), "quorum queues pass over such a policy")
	operator := check(t, "operator-policies", "work.dlq", `{"expires": 1}`)
	assert.Contains(t, operator.Problems[0], "operator policy")
	assert.Empty(t, operator.Shield)
}

func TestCheckFindsADeliveryLimitThatDeletesBeforeAListenerParks(t *testing.T) {
	c := newTool(t, "dynamic: false")
	c.Declare("work", amqp.Table{"x-queue-type": "quorum"})
	for _, want := range []struct {
		arguments, policy, operator string
		found                       bool
	}{
		{``, `"delivery-limit": 5`, ``, true},
		{``, `"delivery-limit": 50`, `"delivery-limit": 5`, true},
		{`"x-delivery-limit": 5`, ``, ``, true},
		{``, `"delivery-limit": 16`, ``, false},
		{``, `"delivery-limit": -1`, ``, false},
		{``, `"dead-letter-exchange": "dlx"`, `"delivery-limit": 5`, false},
		{`"x-dead-letter-exchange": ""`, `"delivery-limit": 5`, ``, false},
	} {
		policy := func(definition string) string {
			return `[{"name": "p", "vhost": "` + c.Vhost() + `", "pattern": "^work$", "apply-to": "queues", "definition": {` + definition + `}}]`
		}
		report := c.check("--listen", "work", "--management", managementAPI(t, map[string]string{
			"policies": policy(want.policy), "operator-policies": policy(want.operator),
			"queues": `[{"name": "work", "type": "quorum", "durable": true, "arguments": {` + want.arguments + `}}]`,
		}))
		assert.Equal(t, want.found, strings.Contains(strings.Join(report.Problems, "\n"), `"work" has a delivery limit of 5`), "%+v: %v", want, report.Problems)
	}
}
