package broker

import "context"

// QueueNames lists the queues of a vhost.
func (a *Admin) QueueNames(ctx context.Context, vhost string) ([]string, error) {
	return query[[]string](ctx, a, erlang(`[Name || {resource, _, queue, Name} <- rabbit_amqqueue:list_names(%s)]`, vhost))
}
