package job

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"strconv"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// Order is the typed body. Its ID is the message's number.
type Order struct {
	ID       int    `json:"id"`
	Customer string `json:"customer"`
	Paid     bool   `json:"paid"`
	Lines    []Line `json:"lines"`
}

// Line is a part of an order.
type Line struct {
	SKU      string  `json:"sku"`
	Title    string  `json:"title"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
}

// The lengths in JSON, to within a few bytes, of an order without lines and of a line.
const orderSize, lineSize = 64, 75

// Bodies returns a function that makes the numbered bodies of a job, each a
// []byte or an *Order. A body is valid until the function's next call.
func Bodies(j Job) func(number int) any {
	if j.Typed {
		order := &Order{Customer: "customer-00042", Paid: true, Lines: make([]Line, max(j.Size-orderSize, 0)/lineSize)}
		for i := range order.Lines {
			order.Lines[i] = Line{"SKU-" + strconv.Itoa(100000+i), "Walnut desk lamp", 1 + i%9, float64(10+i%90) + 0.25}
		}
		return func(number int) any {
			order.ID = number
			return order
		}
	}
	raw := make([]byte, j.Size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // never fails
	var body any = raw
	return func(number int) any {
		binary.BigEndian.PutUint64(raw, uint64(number))
		return body
	}
}

// Number returns the number of a raw body.
func Number(raw []byte) int { return int(binary.BigEndian.Uint64(raw)) }

// Decode returns the number of a body, decoding all of a typed one.
func Decode(data []byte, typed bool) (int, error) {
	if !typed {
		return Number(data), nil
	}
	var order Order
	err := json.Unmarshal(data, &order)
	return order.ID, err
}

// Publishing encodes a body with the properties that Springhare would give it.
func Publishing(body any) (p amqp.Publishing, err error) {
	data, raw := body.([]byte)
	if !raw {
		data, err = json.Marshal(body)
	}
	return amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: uuid.NewString(), ContentType: ContentType(!raw), Body: data}, err
}

// ContentType returns the content type of typed or of raw bodies.
func ContentType(typed bool) string {
	if typed {
		return "application/json"
	}
	return "application/octet-stream"
}

// With the pool, an id costs the peers no system call, as it costs Springhare none.
func init() { uuid.EnableRandPool() }
