package scripted

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	frameMethod    = 1
	frameHeader    = 2
	frameBody      = 3
	frameHeartbeat = 8
	frameEnd       = 0xce
	frameOverhead  = 8
)

// Conn is a client's connection. Its methods, and those of its channels and
// calls, are safe for concurrent use, and do nothing once it has ended.
type Conn struct {
	// Name is the connection name that the client gave.
	Name string

	server  *Server
	socket  net.Conn
	writing sync.Mutex
	closing atomic.Bool
}

// Block tells the client of a resource alarm. The server goes on reading.
func (c *Conn) Block() { c.control().send(connectionBlocked, "low on memory") }

// Unblock tells the client that the alarm is over.
func (c *Conn) Unblock() { c.control().send(connectionUnblocked) }

// Close closes the connection with an error, and ignores what the client still calls.
func (c *Conn) Close(code int, text string) {
	c.closing.Store(true)
	c.control().send(ConnectionClose, uint16(code), text, uint32(0))
}

// Drop closes the socket without a word.
func (c *Conn) Drop() { _ = c.socket.Close() }

func (c *Conn) control() *Channel { return &Channel{conn: c} }

func (c *Conn) serve() {
	defer c.Drop()
	r := bufio.NewReader(c.socket)
	if _, err := r.Discard(len("AMQP0091")); err != nil {
		return
	}
	options := c.server.options
	c.control().send(connectionStart, uint8(0), uint8(9), amqp.Table{"product": "RabbitMQ", "version": options.Version},
		[]byte("PLAIN EXTERNAL"), []byte("en_US"))

	channels := map[uint16]*Channel{0: c.control()}
	for {
		kind, id, payload, err := readFrame(r)
		if err != nil {
			return
		}
		switch kind {
		case frameHeartbeat:
			c.write(func() []byte { return appendFrame(nil, frameHeartbeat, 0, nil) })
			continue
		case frameHeader, frameBody:
			channels[id].receiveContent(kind, payload)
			continue
		}
		d := &decoder{payload}
		call := &Call{Conn: c, Channel: channels[id]}
		d.scan(&call.Method)
		switch call.Method {
		case connectionStart + 1:
			c.Name, _ = d.table()["connection_name"].(string)
			c.control().send(connectionTune, uint16(options.ChannelMax), uint32(options.FrameMax), uint16(0))
			continue
		case connectionTune + 1, ChannelClose + 1:
			continue
		case ConnectionClose + 1:
			return
		case ChannelOpen:
			call.Channel = &Channel{ID: int(id), conn: c}
			channels[id] = call.Channel
		case Publish:
			call.parse(d)
			call.Channel.publish = call
			continue
		}
		call.parse(d)
		call.Channel.receive(call)
	}
}

// write sends the frames that build returns. It calls build under the lock, so
// that delivery tags leave in order.
func (c *Conn) write(build func() []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, _ = c.socket.Write(build()) // the reader meets the same failure
}

// Channel is one channel of a connection.
type Channel struct {
	ID int

	conn      *Conn
	closing   atomic.Bool
	delivered uint64 // guarded by the connection's write lock
	confirms  bool
	published uint64
	publish   *Call // whose content is arriving
	bodySize  uint64
}

// Close closes the channel with an error, and ignores what the client still calls on it.
func (ch *Channel) Close(code int, text string) {
	if !ch.closing.Swap(true) {
		ch.send(ChannelClose, uint16(code), text, uint32(0))
	}
}

// receiveContent adds a frame to a publish. Those of other channels may come between them.
func (ch *Channel) receiveContent(kind uint8, payload []byte) {
	m := &ch.publish.Message
	if kind == frameHeader {
		ch.bodySize = readHeader(payload, m)
	} else {
		m.Body = append(m.Body, payload...)
	}
	if uint64(len(m.Body)) == ch.bodySize {
		ch.receive(ch.publish)
	}
}

func (ch *Channel) receive(call *Call) {
	closes := call.Method == ChannelClose || call.Method == ConnectionClose
	if !closes && (ch.closing.Load() || ch.conn.closing.Load()) {
		return
	}
	ch.confirms = ch.confirms || call.Method == ConfirmSelect
	if call.Method == Publish && ch.confirms {
		ch.published++
		call.Tag = ch.published
	}
	ch.conn.server.handle(call)
}

func (ch *Channel) send(method Method, args ...any) {
	ch.conn.write(func() []byte {
		return appendFrame(nil, frameMethod, ch.ID, append(encode(method), encode(args...)...))
	})
}

func (ch *Channel) sendMessage(m Message, method func() []byte) {
	ch.conn.write(func() []byte {
		frames := appendFrame(nil, frameMethod, ch.ID, method())
		frames = appendFrame(frames, frameHeader, ch.ID, m.contentHeader())
		for part := range slices.Chunk(m.Body, ch.conn.server.options.FrameMax-frameOverhead) {
			frames = appendFrame(frames, frameBody, ch.ID, part)
		}
		return frames
	})
}

func appendFrame(frames []byte, kind uint8, channel int, payload []byte) []byte {
	return append(append(frames, encode(kind, uint16(channel), payload)...), frameEnd)
}

func readFrame(r io.Reader) (kind uint8, channel uint16, payload []byte, err error) {
	var head [7]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, 0, nil, err
	}
	payload = make([]byte, binary.BigEndian.Uint32(head[3:])+1)
	_, err = io.ReadFull(r, payload)
	return head[0], binary.BigEndian.Uint16(head[1:]), payload[:len(payload)-1], err
}
