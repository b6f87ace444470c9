// Package listener turns functions into consumers, as Spring's @RabbitListener
// and its container do.
//
// [Handle], [Reply], [Batch] and [Switch] describe a listener, and package
// framework runs it: it subscribes, sets basic.qos, keeps a pool of workers,
// and settles each message by what the handler returns.
//
//	nil            ack, or in manual mode leave it to Ack and Nack
//	Reject(err)    park it in the queue's .dlq, as also an undecodable body
//	Requeue(err)   pause, then give it back to the queue
//	RetryAfter     try again after the time that it gives
//	another error  retry as configured, or else requeue; a panic is the same
//
// A message that keeps failing is parked in the end. Delivery is at least once,
// so a handler should be idempotent.
package listener
