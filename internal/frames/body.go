package frames

import (
	"bufio"
	"crypto/sha256"
	"hash"
	"io"
	"os"

	"github.com/springhare/springhare/internal/wire"
)

// restoreFrom is the size from which a stand-in costs less than the client's copies.
const restoreFrom = 16 << 10

// forwardInMemory is the largest body that a forwarder holds in memory.
const forwardInMemory = 256 << 10

// body is a body that goes past the client: to memory, to a file, or nowhere.
type body struct {
	wire.StandIn
	delivery
	received uint64

	memory []byte
	file   *os.File
	hash   hash.Hash // of what has gone to the file
	err    error     // the first failure to write to it
}

// readFrom reads the next n bytes of the body. A failure to write them is for
// Spool.Lend to report, since the connection must go on.
func (b *body) readFrom(from *bufio.Reader, n int) error {
	if b.memory != nil {
		_, err := io.ReadFull(from, b.memory[b.received:][:n])
		return err
	}
	for n > 0 {
		part, err := from.Peek(min(n, from.Size()))
		if err != nil {
			return err
		}
		if b.file != nil && b.err == nil {
			b.hash.Write(part)
			_, b.err = b.file.Write(part)
		}
		n -= len(part)
		_, _ = from.Discard(len(part)) // it has been peeked at
	}
	return nil
}

// WillRestore promises that the body of each delivery to a consumer is passed to Restore.
func (f *Filter) WillRestore(consumerTag string) { f.restoring.Store(consumerTag, true) }

// Restore returns the body for what the client has delivered. Past the limit that
// is still a stand-in. It reports false if the delivery has been given back.
func (f *Filter) Restore(delivered []byte) ([]byte, bool) {
	standIn, ok := wire.AsStandIn(delivered)
	if !ok || standIn.Size > uint64(f.BodyLimit) {
		return delivered, true
	}
	content := f.Spool.take(standIn.Serial)
	return content, content != nil
}

// divert reports whether the next body of a channel goes past the client.
func (f *Filter) divert(channel uint16, size uint64) bool {
	if f.BodyLimit == 0 || size < min(restoreFrom, uint64(f.BodyLimit)+1) {
		return false
	}
	state, limit := f.channel(channel), uint64(f.BodyLimit)
	forwarded := f.Forwarder != "" && f.Forwarder == string(state.consumer)
	if forwarded {
		limit = min(limit, forwardInMemory)
	}
	b := &body{StandIn: wire.StandIn{Size: size}, delivery: delivery{f, channel, state.tag}}
	switch {
	case size <= limit:
		if _, restores := f.restoring.Load(string(state.consumer)); !restores || f.Spool == nil {
			return false
		}
		b.memory = make([]byte, size)
		f.Spool.add(b)
	case f.Spool != nil && (forwarded || f.Forwarder == ""):
		var err error
		if b.file, err = os.CreateTemp("", "springhare-body-"); err != nil {
			return false // reading it whole is the only way left to park it
		}
		_ = os.Remove(b.file.Name()) // so that a crash leaves nothing; where this fails, the spool does it
		b.hash = sha256.New()
		f.Spool.add(b)
	}
	state.diverted = b
	return true
}

// divertBody reads one frame of a diverted body. After the last, the client gets the stand-in.
func (f *Filter) divertBody(channel uint16, size int) error {
	state := f.channel(channel)
	b := state.diverted
	_, _ = f.from.Discard(headSize) // it has been peeked at
	n := min(uint64(size), b.Size-b.received)
	if err := b.readFrom(f.from, int(n)); err != nil {
		return err
	}
	if b.received += n; b.received == b.Size {
		standIn := b.StandIn
		if b.hash != nil {
			b.hash.Sum(standIn.Digest[:0])
		}
		state.diverted, f.ready = nil, newFrame(typeBody, channel, standIn.Bytes())
	}
	_, err := f.from.Discard(size - int(n) + 1)
	return err
}
