package topology

import (
	"maps"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

const (
	argQueueType          = "x-queue-type"
	argMessageTTL         = "x-message-ttl"
	argMaxPriority        = "x-max-priority"
	argMaxLength          = "x-max-length"
	argMaxLengthBytes     = "x-max-length-bytes"
	argOverflow           = "x-overflow"
	argSingleActive       = "x-single-active-consumer"
	argDeliveryLimit      = "x-delivery-limit"
	argDeadLetterExchange = "x-dead-letter-exchange"
	argDeadLetterKey      = "x-dead-letter-routing-key"
	argDeadLetterStrategy = "x-dead-letter-strategy"

	rejectPublish = "reject-publish"

	// An ordered listener cannot copy a message to reset its count, which each crash or
	// unfinished stop raises for all that it holds. So the broker's limit of 20 is too low.
	raisedDeliveryLimit = 1000
)

// givenArguments returns the arguments that the application asked for.
func givenArguments(q config.Queue) map[string]any {
	args := map[string]any{}
	if q.Type != "" {
		args[argQueueType] = string(q.Type)
	}
	if q.MaxPriority > 0 {
		args[argMaxPriority] = q.MaxPriority
	}
	if q.MessageTTL > 0 {
		args[argMessageTTL] = wire.Millis(q.MessageTTL)
	}
	if q.MaxLength > 0 {
		args[argMaxLength], args[argOverflow] = q.MaxLength, rejectPublish
	}
	if q.MaxLengthBytes > 0 {
		args[argMaxLengthBytes], args[argOverflow] = q.MaxLengthBytes, rejectPublish
	}
	if q.SingleActiveConsumer {
		args[argSingleActive] = true
	}
	maps.Copy(args, q.Arguments)
	return args
}

func isQuorum(args map[string]any) bool { return args[argQueueType] == string(config.Quorum) }

// deadLettersToParking reports whether the broker itself is told to move what a
// queue gives up on to its parking queue, so that a delivery limit deletes nothing.
func deadLettersToParking(q config.Queue) bool {
	given := givenArguments(q)
	_, own := given[argDeadLetterExchange]
	return isQuorum(given) && !own && !IsParking(q.Name)
}

// addedArguments returns the safeguards that Springhare adds to the given arguments.
// Brokers before RabbitMQ 4 have no default delivery limit to lift.
func addedArguments(q config.Queue, liftLimit bool) map[string]any {
	given, added := givenArguments(q), map[string]any{}
	has := func(name string) bool { return given[name] != nil }
	switch {
	case deadLettersToParking(q):
		added = deadLetterTo("")
		added[argDeadLetterKey], added[argDeliveryLimit] = wire.ParkingQueue(q.Name), raisedDeliveryLimit
	case IsParking(q.Name) && !has(argDeadLetterExchange):
		if isQuorum(given) && liftLimit {
			added[argDeliveryLimit] = -1
		}
		if !has(argMaxLength) && !has(argMaxLengthBytes) && given[argQueueType] != string(Stream) {
			added[argOverflow] = rejectPublish // or a policy's max-length would drop the oldest
		}
	}
	if has(argMaxPriority) {
		added[argQueueType] = string(config.Classic) // whatever the vhost's default
	}
	maps.DeleteFunc(added, func(name string, _ any) bool { return has(name) })
	return added
}

// Arguments returns what a queue is declared with. liftLimit is for RabbitMQ 4 and later.
func Arguments(q config.Queue, liftLimit bool) map[string]any {
	args := givenArguments(q)
	maps.Copy(args, addedArguments(q, liftLimit))
	return args
}

// ArgumentsIn is [Arguments] for one virtual host. It leaves out the raised delivery limit where the names
// are so long that the broker could not say that a queue of format 1 lacks only that.
func ArgumentsIn(vhost string, q config.Queue, liftLimit bool) map[string]any {
	args := Arguments(q, liftLimit)
	if deadLettersToParking(q) && q.Arguments[argDeliveryLimit] == nil && cutsRefusal(vhost, q.Name, roomInDiffering) {
		delete(args, argDeliveryLimit)
	}
	return args
}

// deadLetterTo returns the arguments with which a quorum queue keeps a dead
// letter until exchange has taken it.
func deadLetterTo(exchange string) map[string]any {
	return map[string]any{
		argDeadLetterExchange: exchange,
		argDeadLetterStrategy: "at-least-once",
		argOverflow:           rejectPublish,
	}
}
