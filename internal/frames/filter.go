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

// Options say what a filter does with a body that is past the inbound limit.
type Options struct {
	// BodyLimit, unless 0, is the size above which the client gets a stand-in for a body.
	BodyLimit int64
	// Spool keeps such a body until its delivery is settled. Without one it is discarded.
	Spool *Spool
}

// Filter reads a broker's frames for the client. It repairs a content header
// that the client would refuse, and replaces a body that is past the limit.
type Filter struct {
	Options
	from      *bufio.Reader
	frameSize atomic.Int64

	ready   []byte // checked or rewritten frames, which the client reads first
	passing int    // bytes of from that it then reads as they are
	header  []byte // reused for each content header
	// diverted holds, by channel, the bodies whose frames the client does not get.
	diverted map[uint16]*diversion
	tags     map[uint16]uint64 // of each channel's latest delivery
}

// diversion is a body on its way past the client.
type diversion struct {
	standIn []byte
	missing uint64
	to      io.Writer
}

// NewFilter returns a filter that reads from the start of a connection.
func NewFilter(from *bufio.Reader, options Options) *Filter {
	f := &Filter{Options: options, from: from, diverted: map[uint16]*diversion{}, tags: map[uint16]uint64{}}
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
	case kind == typeBody && f.diverted[channel] != nil:
		return f.divertBody(channel, size)
	case kind == typeMethod:
		delete(f.diverted, channel) // a method ends any content
		if f.Spool != nil {
			f.noteMethod(channel, size)
		}
	}
	f.passing = size + overhead
	return nil
}

// noteMethod follows the deliveries and closings that decide how long the spool keeps a body.
func (f *Filter) noteMethod(channel uint16, size int) {
	const longestStart = 4 + 256 + 8                            // a method, a consumer tag and a delivery tag
	frame, _ := f.from.Peek(headSize + min(size, longestStart)) // the client's read meets the same failure
	method := cursor{rest: frame[headSize:]}
	switch method.number(4) {
	case basicDeliver:
		method.short()
		f.tags[channel] = method.number(8)
	case basicGetOk:
		f.tags[channel] = method.number(8)
	case channelClose, channelCloseOk:
		f.Spool.release(func(d delivery) bool { return d.filter == f && d.channel == channel })
	}
}

// Sending is told of a frame that the client is about to write, on a connection
// that publishes nothing. A settlement frees the bodies that it covers.
func (f *Filter) Sending(frame []byte) {
	if f.Spool == nil || f.Spool.empty() || len(frame) < headSize || frame[0] != typeMethod {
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
		f.ready = append(frame, frameEnd)
	} else {
		f.ready = newFrame(typeHeader, channel, repair(frame[headSize:], frameSize))
	}
	declared := f.ready[headSize+bodySizeOffset:]
	if size := binary.BigEndian.Uint64(declared); f.BodyLimit > 0 && size > uint64(f.BodyLimit) {
		if d := f.divert(channel, size); d != nil {
			f.diverted[channel] = d
			binary.BigEndian.PutUint64(declared, uint64(len(d.standIn)))
		}
	}
	return nil
}

// divert returns nil if there is nowhere to keep a body that must be kept. The
// client then gets it whole, which is the only way left to park it.
func (f *Filter) divert(channel uint16, size uint64) *diversion {
	d := &diversion{standIn: wire.NewStandIn(size), missing: size, to: io.Discard}
	if f.Spool != nil {
		var err error
		if d.to, err = f.Spool.create(d.standIn, delivery{f, channel, f.tags[channel]}); err != nil {
			return nil
		}
	}
	return d
}

func (f *Filter) divertBody(channel uint16, size int) error {
	d := f.diverted[channel]
	_, _ = f.from.Discard(headSize) // it has been peeked at
	if _, err := io.CopyN(d.to, f.from, int64(size)); err != nil {
		return err
	}
	if d.missing -= min(d.missing, uint64(size)); d.missing == 0 {
		delete(f.diverted, channel)
		f.ready = newFrame(typeBody, channel, d.standIn)
	}
	_, err := f.from.Discard(1)
	return err
}

func newFrame(kind byte, channel uint16, payload []byte) []byte {
	return append(appendLong(binary.BigEndian.AppendUint16([]byte{kind}, channel), payload), frameEnd)
}
