package codec_test

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/template/message"
)

type atlas struct {
	Cities []city `xml:"item"`
}

// cities is a list that gives itself a root.
type cities []city

func (c cities) MarshalXML(e *xml.Encoder, _ xml.StartElement) error { return e.Encode(atlas{c}) }

func (c *cities) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	var a atlas
	err := d.DecodeElement(&a, &start)
	*c = a.Cities
	return err
}

func TestAnXMLListIsWholeOrRefused(t *testing.T) {
	c, list := codec.New(nil, 1000), []city{{"Köln"}, {"Bonn"}}
	for _, body := range []any{list, &list, [2]city(list)} {
		require.ErrorContains(t, c.Encode(body, &message.Message{ContentType: "text/xml"}), "one root")
	}

	m := message.Message{ContentType: "text/xml"}
	require.NoError(t, c.Encode(cities(list), &m))
	_, err := decode[[]city](m)
	require.ErrorContains(t, err, "one root")
	_, err = decode[*[]city](m)
	require.ErrorContains(t, err, "one root")

	wrapped, err := decode[atlas](m)
	require.NoError(t, err)
	assert.Equal(t, list, wrapped.Cities)
	own, err := decode[cities](m)
	require.NoError(t, err)
	assert.Equal(t, cities(list), own)
}

func TestASecondXMLRootIsNotDropped(t *testing.T) {
	const root = "<city><name>Bonn</name></city>\n<!-- end -->"
	_, err := decode[city](message.Message{ContentType: "text/xml", Raw: []byte(root + root)})
	require.ErrorContains(t, err, "one root")

	got, err := decode[city](message.Message{ContentType: "text/xml", Raw: []byte(root + "\x00")})
	require.NoError(t, err)
	assert.Equal(t, city{"Bonn"}, got)
}
