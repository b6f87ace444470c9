package broker

import "context"

// AddVhost creates a vhost in which guest may do anything.
func (a *Admin) AddVhost(ctx context.Context, name string) error {
	return a.do(ctx, `ok = rabbit_vhost:add(%[1]s, <<"test">>),
		ok = rabbit_auth_backend_internal:set_permissions(<<"guest">>, %[1]s, <<".*">>, <<".*">>, <<".*">>, <<"test">>)`, name)
}

// DeleteVhost removes a vhost with all that is in it.
func (a *Admin) DeleteVhost(ctx context.Context, name string) error {
	return a.do(ctx, `ok = rabbit_vhost:delete(%s, <<"test">>)`, name)
}

// AddUser creates a user who may do anything in the given vhosts.
func (a *Admin) AddUser(ctx context.Context, name, password string, vhosts ...string) error {
	if err := a.do(ctx, `ok = rabbit_auth_backend_internal:add_user(%s, %s, <<"test">>)`, name, password); err != nil {
		return err
	}
	for _, vhost := range vhosts {
		if err := a.SetPermissions(ctx, name, vhost, ".*", ".*", ".*"); err != nil {
			return err
		}
	}
	return nil
}

// SetPermissions sets the patterns of the names that a user may configure, write and read.
func (a *Admin) SetPermissions(ctx context.Context, user, vhost, configure, write, read string) error {
	return a.do(ctx, `ok = rabbit_auth_backend_internal:set_permissions(%s, %s, %s, %s, %s, <<"test">>)`,
		user, vhost, configure, write, read)
}

// SetMemoryAlarm blocks publishers throughout the cluster until ClearMemoryAlarm.
func (a *Admin) SetMemoryAlarm(ctx context.Context) error {
	return a.do(ctx, `ok = rabbit_alarm:set_alarm({{resource_limit, memory, node()}, []}), rabbit_alarm:get_alarms()`)
}

// ClearMemoryAlarm ends the alarm that SetMemoryAlarm raised.
func (a *Admin) ClearMemoryAlarm(ctx context.Context) error {
	return a.do(ctx, `ok = rabbit_alarm:clear_alarm({resource_limit, memory, node()}), rabbit_alarm:get_alarms()`)
}

// Connection is a client's connection as the broker sees it.
type Connection struct {
	Name     string // the connection_name that the client gave
	User     string
	State    string // such as running, blocking or blocked
	Channels int
}

// Connections lists this node's connections to a vhost.
func (a *Admin) Connections(ctx context.Context, vhost string) ([]Connection, error) {
	return query[[]Connection](ctx, a, erlang(`
		[#{user => User, state => State, channels => Channels,
		   name => case lists:keyfind(<<"connection_name">>, 1, Props) of {_, _, Name} -> Name; false -> <<>> end}
		 || Pid <- rabbit_networking:local_connections(),
		    [{_, %s}, {_, User}, {_, State}, {_, Channels}, {_, Props}]
		      <- [catch rabbit_reader:info(Pid, [vhost, user, state, channels, client_properties])]]`, vhost))
}

// Channels counts this node's open channels in a vhost.
func (a *Admin) Channels(ctx context.Context, vhost string) (int, error) {
	conns, err := a.Connections(ctx, vhost)
	total := 0
	for _, c := range conns {
		total += c.Channels
	}
	return total, err
}

// Queue is the state of a classic or quorum queue.
type Queue struct {
	Ready     int
	Unacked   int
	Consumers int
	Leader    string // the Name of the node that leads or holds it
}

// Queue asks the queue itself for its state, which is therefore current,
// unlike the figures of rabbitmqctl and the management API.
func (a *Admin) Queue(ctx context.Context, vhost, name string) (Queue, error) {
	return query[Queue](ctx, a, erlang(`
		{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(%s, queue, %s)),
		case amqqueue:get_type(Q) of
			rabbit_quorum_queue ->
				{Process, _} = amqqueue:get_pid(Q),
				Member = case whereis(Process) of undefined -> amqqueue:get_pid(Q); _ -> {Process, node()} end,
				{ok, {_, #{num_ready_messages := R, num_checked_out := U, num_consumers := C}}, {_, Leader}} =
					ra:leader_query(Member, {rabbit_fifo, overview, []});
			_ ->
				[{_, R}, {_, U}, {_, C}] = rabbit_amqqueue:info(Q, [messages_ready, messages_unacknowledged, consumers]),
				Leader = node(amqqueue:get_pid(Q))
		end,
		#{ready => R, unacked => U, consumers => C, leader => Leader}`, vhost, name))
}

func (a *Admin) do(ctx context.Context, format string, values ...string) error {
	_, err := a.Eval(ctx, erlang(format, values...))
	return err
}
