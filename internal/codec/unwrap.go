package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// unwrap removes the compression and framing that clients put around a body,
// and returns the charset that the content encoding names.
func unwrap(m *message.Message, limit int64) (data []byte, charset string, err error) {
	data = m.Raw
	if m.Type == amqp10Type {
		if data, err = amqp10Value(data); err != nil {
			return nil, "", err
		}
	}
	if data, charset, err = wire.Inflate(data, m.ContentEncoding, limit); err != nil {
		return nil, "", err
	}
	switch compression := m.HeaderText("compression"); { // as kombu and Celery name it
	case compression == "application/x-gzip": // They mean zlib.
		data, _, err = wire.Inflate(data, "deflate", limit)
	case strings.HasPrefix(compression, "application/"):
		err = fmt.Errorf("the body is compressed as %.60q: have the sender use zlib, or no compression", compression)
	}
	return data, charsetName(charset), err
}

// amqp10Type is the type that the broker gives a message from an AMQP 1.0
// client whose body is not plain data. Such a body keeps its framing.
const amqp10Type = "amqp-1.0"

var errAMQP10 = errors.New("the body is an AMQP 1.0 value other than one string or binary: have the sender use a data section")

// amqp10Value returns the content of an amqp-value section that holds a string or a binary.
func amqp10Value(section []byte) ([]byte, error) {
	value, ok := bytes.CutPrefix(section, []byte{0x00, 0x53, 0x77})
	if !ok || len(value) < 2 {
		return nil, errAMQP10
	}
	const binary8, string8, binary32, string32 = 0xa0, 0xa1, 0xb0, 0xb1
	switch format, rest := value[0], value[1:]; {
	case (format == binary8 || format == string8) && int(rest[0]) == len(rest)-1:
		return rest[1:], nil
	case (format == binary32 || format == string32) && len(rest) >= 4 && int64(binary.BigEndian.Uint32(rest)) == int64(len(rest)-4):
		return rest[4:], nil
	}
	return nil, errAMQP10
}
