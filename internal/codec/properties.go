package codec

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// FromDelivery converts what the client delivers.
func FromDelivery(d *amqp.Delivery) message.Message {
	origin := wire.OriginOf(d)
	m := message.Message{
		Exchange: origin.Exchange, RoutingKey: origin.Key, OrderKey: wire.OrderKey(d.Headers), Headers: wire.VisibleHeaders(d.Headers),
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, MessageID: d.MessageId,
		CorrelationID: d.CorrelationId, ReplyTo: d.ReplyTo, Type: d.Type, UserID: d.UserId, AppID: d.AppId,
		Timestamp: d.Timestamp, Priority: d.Priority, Persistent: d.DeliveryMode == amqp.Persistent, Raw: d.Body,
	}
	if d.Expiration != "" {
		ms, _ := strconv.ParseInt(d.Expiration, 10, 64) // the broker has checked it
		m.Expiration = time.Duration(ms) * time.Millisecond
	}
	return m
}

// longestExpiration is the most that the broker accepts.
const longestExpiration = 10 * 365 * 24 * time.Hour

// Publishing converts a message to what the client publishes. It refuses
// what AMQP cannot carry.
func Publishing(m *message.Message) (amqp.Publishing, error) {
	headers, err := wire.Table(m.Headers)
	if err != nil {
		return amqp.Publishing{}, fmt.Errorf("headers: %w", err)
	}
	if m.OrderKey != "" {
		if err := wire.CheckLength("order key", m.OrderKey); err != nil {
			return amqp.Publishing{}, err
		}
		if m.Priority > 0 {
			return amqp.Publishing{}, errors.New("a message with an order key cannot have a priority, which would let it overtake")
		}
		headers = wire.StampOrderKey(headers, m.OrderKey)
	}
	p := amqp.Publishing{
		Headers: headers, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, MessageId: m.MessageID,
		CorrelationId: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, UserId: m.UserID, AppId: m.AppID,
		Timestamp: m.Timestamp, Priority: m.Priority, DeliveryMode: amqp.Transient, Body: m.Raw,
	}
	if m.Persistent {
		p.DeliveryMode = amqp.Persistent
	}
	if m.Expiration < 0 || m.Expiration > longestExpiration {
		return amqp.Publishing{}, fmt.Errorf("the expiration %s is not between 0 and ten years", m.Expiration)
	}
	if m.Expiration > 0 {
		p.Expiration = strconv.FormatInt(wire.Millis(m.Expiration), 10)
	}
	return p, wire.Check(m.Exchange, m.RoutingKey, &p)
}
