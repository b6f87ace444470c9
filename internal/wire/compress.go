package wire

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	amqp "github.com/rabbitmq/amqp091-go"
)

// HeaderAutoDecompress marks a body that a template compressed, Spring's or Springhare's.
const HeaderAutoDecompress = "springAutoDecompress"

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// format pools its streams, each of which holds far more memory than most bodies.
type format struct {
	writers, readers sync.Pool
	// open returns a reader of from, reusing one from the pool unless it is nil.
	open func(pooled any, from io.Reader) (io.Reader, error)
}

var formats = map[string]*format{
	"gzip": {
		writers: sync.Pool{New: func() any { return gzip.NewWriter(nil) }},
		open: func(pooled any, from io.Reader) (io.Reader, error) {
			if r, ok := pooled.(*gzip.Reader); ok {
				return r, r.Reset(from)
			}
			return gzip.NewReader(from)
		},
	},
	"deflate": {
		writers: sync.Pool{New: func() any { return zlib.NewWriter(nil) }},
		open: func(pooled any, from io.Reader) (io.Reader, error) {
			if r, ok := pooled.(zlib.Resetter); ok {
				return pooled.(io.Reader), r.Reset(from, nil)
			}
			return zlib.NewReader(from)
		},
	},
}

// SplitEncoding separates the two things that Spring keeps in a content
// encoding: "gzip, UTF-8", "gzip:UTF-8", "gzip" or "UTF-8".
func SplitEncoding(encoding string) (compression, charset string) {
	first, rest := encoding, ""
	if i := strings.IndexAny(encoding, ",:"); i >= 0 {
		first, rest = encoding[:i], encoding[i+1:]
	}
	for name := range formats {
		if strings.EqualFold(strings.TrimSpace(first), name) {
			return name, strings.TrimSpace(rest)
		}
	}
	return "", encoding
}

// Compress compresses a message's body with gzip or deflate. Any other
// compression, or a body that is compressed already, leaves it as it is.
func Compress(m *amqp.Publishing, compression string) {
	f := formats[compression]
	if f == nil {
		return
	}
	if already, _ := SplitEncoding(m.ContentEncoding); already != "" {
		return
	}
	var out bytes.Buffer
	w := f.writers.Get().(compressor)
	w.Reset(&out)
	_, _ = w.Write(m.Body) // writing to memory cannot fail
	_ = w.Close()
	f.writers.Put(w)

	m.Body = out.Bytes()
	m.ContentEncoding = strings.TrimSuffix(compression+", "+m.ContentEncoding, ", ")
	headers := amqp.Table{HeaderAutoDecompress: true}
	maps.Copy(headers, m.Headers)
	m.Headers = headers
}

// Inflate undoes the compression that encoding names, if any, and returns the
// charset that remains. It refuses a result of more than limit bytes.
func Inflate(body []byte, encoding string, limit int64) (plain []byte, charset string, err error) {
	if IsStandIn(body) {
		return nil, "", Unreadable(&amqp.Delivery{Body: body})
	}
	if encoding != "" {
		var compression string
		if compression, charset = SplitEncoding(encoding); compression != "" {
			if body, err = formats[compression].inflate(body, limit); err != nil {
				return nil, "", fmt.Errorf("the body is not valid %s: %w", compression, err)
			}
		}
	}
	if int64(len(body)) > limit {
		return nil, "", fmt.Errorf("the body holds more than %d bytes (max-inbound-message-body-size)", limit)
	}
	return body, charset, nil
}

func (f *format) inflate(body []byte, limit int64) ([]byte, error) {
	r, err := f.open(f.readers.Get(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer f.readers.Put(r)
	return io.ReadAll(io.LimitReader(r, limit+1))
}
