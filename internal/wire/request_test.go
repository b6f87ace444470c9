package wire_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/wire"
)

func TestTheLikeliestReplyAddress(t *testing.T) {
	for text, want := range map[string][2]string{
		"inbox": {"", "inbox"}, "/inbox": {"", "inbox"}, "answers/a/b": {"answers", "a/b"}, "answers/": {"answers", ""},
		"topic://answers/a.b": {"answers", "a.b"}, "fanout://answers": {"answers", ""}, "answers/http://x": {"answers", "http://x"},
		"amq.rabbitmq.reply-to.g1/h2": {"", "amq.rabbitmq.reply-to.g1/h2"},
		"/amq/queue/answers":          {"", "answers"}, "/queue/a%2Fb": {"", "a/b"}, "/reply-queue/amq.gen-1": {"", "amq.gen-1"}, "/queues/100%": {"", "100%"},
		"/topic/a.b": {"amq.topic", "a.b"}, "/exchange/answers/key": {"answers", "key"}, "/exchanges/answers": {"answers", ""},
	} {
		addresses, _ := wire.ReplyAddresses(text)
		assert.Equal(t, want, [2]string{addresses[0].Exchange, addresses[0].Key}, text)
	}
}
