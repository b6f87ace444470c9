package frames

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

func method(channel uint16, id uint32, args ...byte) []byte {
	return newFrame(typeMethod, channel, append(binary.BigEndian.AppendUint32(nil, id), args...))
}

func tagged(tag uint64, flags byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, tag), flags)
}

func deliver(channel uint16, tag uint64) []byte {
	return method(channel, basicDeliver, append([]byte("\x03tag"), tagged(tag, 0)...)...)
}

// header has a content type, a table and a message id.
func header(bodySize int, table []byte) []byte {
	start := binary.BigEndian.AppendUint64([]byte{0, 60, 0, 0}, uint64(bodySize))
	return slices.Concat(start, []byte("\xa0\x80\x04text"), appendLong(nil, table), []byte("\x02id"))
}

var sampleTable = slices.Concat(
	appendEntry(nil, "text", 'S', []byte("value")),
	appendEntry(nil, "list", 'A', []byte("VI\x00\x00\x00\x01F\x00\x00\x00\x04\x01nt\x01")),
	[]byte("\x01dd\x3f\xf0\x00\x00\x00\x00\x00\x00"),
)

func filterOf(options Options, frames ...[]byte) *Filter {
	return NewFilter(bufio.NewReader(iotest.HalfReader(bytes.NewReader(slices.Concat(frames...)))), options)
}

// output returns the payloads of the frames of one type that the client gets.
func output(t *testing.T, f *Filter, kind uint64) (payloads [][]byte) {
	all, err := io.ReadAll(f)
	require.NoError(t, err)
	for c := (cursor{rest: all}); len(c.rest) > 0; {
		got, _, payload, end := c.number(1), c.number(2), c.long(), c.number(1)
		require.EqualValues(t, frameEnd, end)
		if got == kind {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}

func TestSoundFramesPassUnchanged(t *testing.T) {
	stream := slices.Concat(deliver(1, 1), newFrame(typeHeader, 1, header(9000, sampleTable)), newFrame(8, 0, nil), newFrame(typeBody, 1, make([]byte, 9000)))
	assert.NoError(t, iotest.TestReader(filterOf(Options{BodyLimit: 9000, Spool: new(Spool)}, stream), stream))
}

func large(channel uint16, tag uint64, body string) []byte {
	return slices.Concat(deliver(channel, tag), newFrame(typeHeader, channel, header(len(body), nil)), newFrame(typeBody, channel, []byte(body)))
}

func lent(spool *Spool, standIn []byte) (text string) {
	if err := spool.Lend(standIn, func(body []byte) { text = string(body) }); err != nil {
		return "gone"
	}
	return text
}

func TestInterleavedBodiesAreSpooledApart(t *testing.T) {
	spool := new(Spool)
	f := filterOf(Options{BodyLimit: 5, Spool: spool},
		deliver(1, 1), deliver(2, 1), newFrame(typeHeader, 1, header(6, nil)), newFrame(typeHeader, 2, header(8, nil)),
		newFrame(typeBody, 1, []byte("abc")), newFrame(typeBody, 2, []byte("1234")), large(3, 1, "small"),
		newFrame(typeBody, 1, []byte("def")), newFrame(typeBody, 2, []byte("5678")))
	defer f.Close()
	bodies := output(t, f, typeBody)
	require.Len(t, bodies, 3)
	assert.Equal(t, []string{"small", "abcdef", "12345678"}, []string{string(bodies[0]), lent(spool, bodies[1]), lent(spool, bodies[2])})
	assert.Equal(t, 8, wire.BodySize(bodies[2]))
	assert.Equal(t, wire.BodyDigest([]byte("12345678")), wire.BodyDigest(bodies[2]))
}

func TestASpooledBodyLastsAsLongAsItsDelivery(t *testing.T) {
	spool := new(Spool)
	f := filterOf(Options{BodyLimit: 1, Spool: spool},
		large(1, 1, "aa"), large(1, 2, "bb"), large(1, 3, "cc"), large(1, 4, "dd"), large(2, 1, "ee"), large(3, 1, "ff"), method(3, channelCloseOk))
	standIns := output(t, f, typeBody)
	left := func() (bodies string) {
		for _, standIn := range standIns {
			if body := lent(spool, standIn); body != "gone" {
				bodies += body[:1]
			}
		}
		return bodies
	}
	assert.Equal(t, "abcde", left())
	f.Sending(method(1, basicReject, tagged(2, 1)...))
	assert.Equal(t, "acde", left())
	f.Sending(method(1, basicAck, tagged(3, 1)...))
	assert.Equal(t, "de", left())
	f.Sending(method(1, basicNack, tagged(0, 3)...))
	assert.Equal(t, "e", left())
	f.Close()
	assert.True(t, spool.empty())
}

func TestALargeBodyIsReadOnceForAConsumerThatRestoresIt(t *testing.T) {
	body := strings.Repeat("x", restoreFrom)
	stream := slices.Concat(large(1, 1, body), large(1, 2, "small"), large(2, 1, body), method(2, channelClose))
	assert.Equal(t, body, string(output(t, filterOf(Options{BodyLimit: 1 << 20, Spool: new(Spool)}, stream), typeBody)[0]))

	f := filterOf(Options{BodyLimit: 1 << 20, Spool: new(Spool)}, stream)
	f.WillRestore("tag")
	bodies := output(t, f, typeBody)
	require.True(t, wire.IsStandIn(bodies[0]))
	for i, want := range []string{body, "small", ""} {
		got, ok := f.Restore(bodies[i])
		assert.Equal(t, []any{want, want != ""}, []any{string(got), ok})
	}
	assert.True(t, f.Spool.empty())
}

func TestWithoutATemporaryDirectoryTheBodyIsNotLost(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	assert.Equal(t, [][]byte{[]byte("whole")}, output(t, filterOf(Options{BodyLimit: 1, Spool: new(Spool)}, large(1, 1, "whole")), typeBody))
}

// mutations returns copies of valid with a few bytes changed, added or cut off.
func mutations(valid []byte, n int) (all [][]byte) {
	random := rand.New(rand.NewPCG(1, uint64(len(valid))))
	for range n {
		b := slices.Clone(valid)
		for range 1 + random.IntN(3) {
			switch at := random.IntN(len(b)); random.IntN(8) {
			case 0:
				b = b[:at+1]
			case 1:
				b = slices.Insert(b, at, byte(random.Uint32()))
			default:
				b[at] = "AFLSdfx\x00\x01\x7f\xff"[random.IntN(11)]
			}
		}
		all = append(all, b)
	}
	return all
}

func FuzzHeader(f *testing.F) {
	for _, payload := range mutations(header(3, sampleTable), 1000) {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		const frameSize = 4096
		filter := filterOf(Options{}, newFrame(typeHeader, 1, payload))
		filter.SetFrameSize(frameSize)
		got := output(t, filter, typeHeader)[0]
		require.True(t, readable(got))
		require.LessOrEqual(t, len(got)+overhead, frameSize)
		if before := split(payload); before.complete {
			after := split(got)
			require.Equal(t, slices.Concat(before.start, before.before, before.after), slices.Concat(after.start, after.before, after.after))
		}
	})
}

func FuzzStream(f *testing.F) {
	for _, stream := range mutations(slices.Concat(large(1, 1, "small"), large(2, 7, "past the limit"), method(2, channelClose)), 500) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		spool := new(Spool)
		filter := filterOf(Options{BodyLimit: 8, Spool: spool}, stream)
		_, _ = io.Copy(io.Discard, filter) // a broken stream may end early, and must end
		filter.Sending(stream)
		filter.Close()
		require.True(t, spool.empty())
	})
}
