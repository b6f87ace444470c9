// Package frames stands between the socket and the AMQP client, and keeps from
// the client what would end its connection or fill its memory. It is the only
// code that knows AMQP's frames.
package frames

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/springhare/springhare/internal/wire"
)

// A frame is a head (type, channel and payload size), a payload and an end byte.
const (
	typeMethod = 1
	typeHeader = 2
	typeBody   = 3
	headSize   = 7
	frameEnd   = 0xce
	overhead   = headSize + 1
)

// The methods that the filter takes note of, by class and number.
const (
	channelOpenOk  = 20<<16 | 11
	channelClose   = 20<<16 | 40
	channelCloseOk = 20<<16 | 41
	basicDeliver   = 60<<16 | 60
	basicGetOk     = 60<<16 | 71
	basicAck       = 60<<16 | 80
	basicReject    = 60<<16 | 90
	basicNack      = 60<<16 | 120
)

// longestHeader bounds how much of a content header is read. One that came from
// another protocol is not held to the frame size.
const longestHeader = 4 << 20

// Options say what a filter does with large bodies.
type Options struct {
	// BodyLimit, unless 0, is the size above which the client gets a stand-in for a body.
	BodyLimit int64
	// Spool keeps such a body until its delivery is settled. Without one it is discarded.
	Spool *Spool
	// Forwarder, if set, is the tag of the only consumers whose bodies go to Spool, on
	// a connection that also publishes. They only pass bodies on, so these go there
	// from forwardInMemory, and stay until [Spool.Free].
	Forwarder string
}

// Filter reads a broker's frames for the client. It repairs a content header
// that the client would refuse, and replaces a large body by a stand-in.
type Filter struct {
	Options
	from      *bufio.Reader
	frameSize atomic.Int64
	restoring sync.Map // the tags of the consumers that call Restore

	ready    []byte // checked or rewritten frames, which the client reads first
	passing  int    // bytes of from that it then reads as they are
	header   []byte // reused for each content header
	channels map[uint16]*channelState
}

// channelState is what the filter knows of a channel, and of the message that is arriving on it.
type channelState struct {
	consumer []byte
	tag      uint64
	diverted *body // nil if the client gets the body's frames

	closedByBroker bool
}

// NewFilter returns a filter that reads from the start of a connection.
func NewFilter(from *bufio.Reader, options Options) *Filter {
	f := &Filter{Options: options, from: from, channels: map[uint16]*channelState{}}
	f.SetFrameSize(wire.DefaultFrameSize)
	return f
}

// SetFrameSize tells the filter what the handshake agreed on.
func (f *Filter) SetFrameSize(size int) { f.frameSize.Store(int64(size)) }

func (f *Filter) Read(p []byte) (n int, err error) {
	for len(f.ready) == 0 && f.passing == 0 {
		if err := f.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(f.ready) > 0 {
		n = copy(p, f.ready)
		f.ready = f.ready[n:]
		return n, nil
	}
	n, err = f.from.Read(p[:min(len(p), f.passing)])
	f.passing -= n
	return n, err
}

// nextFrame decides what the client gets for the next frame, which may be nothing.
func (f *Filter) nextFrame() error {
	head, err := f.from.Peek(headSize)
	if err != nil {
		return err
	}
	kind, channel, size := head[0], binary.BigEndian.Uint16(head[1:]), int(min(binary.BigEndian.Uint32(head[3:]), math.MaxInt32-overhead))
	switch {
	case kind == typeHeader:
		return f.readHeader(channel, size)
	case kind == typeBody && f.channel(channel).diverted != nil:
		return f.divertBody(channel, size)
	case kind == typeMethod && !f.noteMethod(channel, size):
		_, err := f.from.Discard(size + overhead)
		return err
	}
	f.passing = size + overhead
	return nil
}

func (f *Filter) channel(id uint16) *channelState {
	if f.channels[id] == nil {
		f.channels[id] = new(channelState)
	}
	return f.channels[id]
}

// noteMethod follows deliveries and closings, and reports whether the client is to get the method.
func (f *Filter) noteMethod(channel uint16, size int) bool {
	const longestStart = 4 + 256 + 8                            // a method, a consumer tag and a delivery tag
	frame, _ := f.from.Peek(headSize + min(size, longestStart)) // the client's read meets the same failure
	method, state := cursor{rest: frame[headSize:]}, f.channel(channel)
	state.consumer, state.diverted = state.consumer[:0], nil // a method ends any content
	switch id := method.number(4); id {
	case basicDeliver:
		state.consumer = append(state.consumer, method.short()...)
		state.tag = method.number(8)
	case basicGetOk:
		state.tag = method.number(8)
	case channelOpenOk:
		state.closedByBroker = false
	case channelClose, channelCloseOk:
		// If both sides close a channel at once, the client frees its number before the
		// broker's answer comes. A new channel would take that answer for its own, and
		// the client's reader would then wait for ever to hand over the real one.
		if id == channelCloseOk && state.closedByBroker {
			return false
		}
		if state.closedByBroker = id == channelClose; f.Spool != nil {
			f.Spool.release(func(d delivery) bool { return d.filter == f && d.channel == channel })
		}
	}
	return true
}

// Sending is told of a frame that the client is about to write, on a connection
// that publishes nothing. A settlement frees the bodies that it covers.
func (f *Filter) Sending(frame []byte) {
	if f.Spool == nil || f.Forwarder != "" || f.Spool.empty() || len(frame) < headSize || frame[0] != typeMethod {
		return
	}
	channel, rest := binary.BigEndian.Uint16(frame[1:]), cursor{rest: frame[headSize:]}
	method, tag, flags := rest.number(4), rest.number(8), rest.number(1)
	if method == basicAck || method == basicNack || method == basicReject {
		multiple := method != basicReject && flags&1 != 0
		f.Spool.release(func(d delivery) bool {
			return d.filter == f && d.channel == channel && (d.tag == tag || multiple && (d.tag < tag || tag == 0))
		})
	}
}

// Close frees the bodies that came through the filter, once its connection has ended.
func (f *Filter) Close() {
	if f.Spool != nil {
		f.Spool.release(func(d delivery) bool { return d.filter == f })
	}
}

func (f *Filter) readHeader(channel uint16, size int) error {
	kept := headSize + min(size, longestHeader)
	frame := slices.Grow(f.header[:0], kept+1)[:kept]
	if _, err := io.ReadFull(f.from, frame); err != nil {
		return err
	}
	if _, err := f.from.Discard(size + overhead - kept); err != nil {
		return err
	}
	frameSize := int(f.frameSize.Load())
	if len(frame) < frameSize {
		f.header = frame
	}

	if size+overhead <= frameSize && readable(frame[headSize:]) {
		frame = append(frame, frameEnd)
	} else {
		frame = newFrame(typeHeader, channel, repair(frame[headSize:], frameSize))
	}
	f.ready = frame
	declared := frame[headSize+bodySizeOffset:]
	if f.divert(channel, binary.BigEndian.Uint64(declared)) {
		binary.BigEndian.PutUint64(declared, uint64(wire.StandInSize))
	}
	return nil
}

func newFrame(kind byte, channel uint16, payload []byte) []byte {
	return append(appendLong(binary.BigEndian.AppendUint16([]byte{kind}, channel), payload), frameEnd)
}
