package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
)

// Policy is a policy as RabbitMQ's definitions write it.
type Policy struct {
	Name     string `json:"name"`
	Pattern  string `json:"pattern"`
	Priority int    `json:"priority"`
	// ApplyTo is "queues" unless set.
	ApplyTo    string         `json:"apply-to"`
	Definition map[string]any `json:"definition"`
}

// SetPolicy adds or replaces a policy. A queue follows it a moment later.
func (a *Admin) SetPolicy(ctx context.Context, vhost string, p Policy) error {
	definition, err := json.Marshal(p.Definition)
	if err != nil {
		return err
	}
	return a.do(ctx, `ok = rabbit_policy:parse_set(%s, %s, %s, %s, %s, %s, <<"test">>)`,
		vhost, p.Name, p.Pattern, string(definition), strconv.Itoa(p.Priority), cmp.Or(p.ApplyTo, "queues"))
}

// SetDefaultQueueType sets the type of the queues that are declared without one.
func (a *Admin) SetDefaultQueueType(ctx context.Context, vhost, kind string) error {
	return a.do(ctx, `ok = rabbit_vhost:update_metadata(%s, #{default_queue_type => %s}, <<"test">>)`, vhost, kind)
}

// SetConnectionLimit bounds the connections to a vhost. A negative limit is none.
func (a *Admin) SetConnectionLimit(ctx context.Context, vhost string, limit int) error {
	return a.do(ctx, `ok = rabbit_vhost_limit:parse_set(%s, %s, <<"test">>)`, vhost, `{"max-connections":`+strconv.Itoa(limit)+`}`)
}

// ImportDefinitions does what rabbitmqctl import_definitions does with a JSON file.
func (a *Admin) ImportDefinitions(ctx context.Context, definitions string) error {
	return a.do(ctx, `ok = rabbit_definitions:import_raw(%s)`, definitions)
}

// DeleteUser removes a user.
func (a *Admin) DeleteUser(ctx context.Context, name string) error {
	return a.do(ctx, `ok = rabbit_auth_backend_internal:delete_user(%s, <<"test">>)`, name)
}
