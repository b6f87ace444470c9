package broker

import "context"

// QueueNames lists the queues of a vhost.
func (a *Admin) QueueNames(ctx context.Context, vhost string) ([]string, error) {
	return query[[]string](ctx, a, erlang(`[Name || {resource, _, queue, Name} <- rabbit_amqqueue:list_names(%s)]`, vhost))
}

// ClassicQueuesTimeOut reports whether they have a consumer timeout, as they do before RabbitMQ 4.3.
func (a *Admin) ClassicQueuesTimeOut(ctx context.Context) (bool, error) {
	return query[bool](ctx, a, `[Major, Minor | _] = string:tokens(rabbit_misc:version(), "."),
		{list_to_integer(Major), list_to_integer(Minor)} < {4, 3}`)
}
