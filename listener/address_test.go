package listener

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReplyAddresses(t *testing.T) {
	for text, want := range map[string]address{
		"q":                          {"", "q"},
		"/q":                         {"", "q"},
		"ex/a/b":                     {"ex", "a/b"},
		"ex/":                        {"ex", ""},
		"topic://ex/key":             {"ex", "key"},
		"ex/http://host":             {"ex", "http://host"},
		"amq.rabbitmq.reply-to.a/b=": {"", "amq.rabbitmq.reply-to.a/b="},
	} {
		assert.Equal(t, want, parseAddress(text), text)
	}
}
