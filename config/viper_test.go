package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/viper"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
)

func readViper(t *testing.T, text string) *viper.Viper {
	v := viper.New()
	v.SetConfigType("yaml")
	require.NoError(t, v.ReadConfig(strings.NewReader(text)))
	return v
}

func TestAServiceHandsOverItsViper(t *testing.T) {
	v := readViper(t, `
stage: test
mq:
  addresses: [a, "b:1"]
  password: "0123"
  template.max-in-flight: 1.0e6
  topology.queues: [{name: "Orders.${stage}", arguments: {x-expires: 1000, x-note: "7"}}]`)
	v.SetDefault("mq.template.send-timeout", 5*time.Second)
	v.SetEnvPrefix("shop")
	v.SetEnvKeyReplacer(strings.NewReplacer(".", "_", "-", "_"))
	v.AutomaticEnv()

	files := yml("mq.username: file").with("$SHOP_MQ_VIRTUAL_HOST", "own").with("$MQ_ADDRESSES", "c")
	cfg := files.load(t, config.Viper(v), config.Prefix("mq"))
	requireValues(t, cfg, values{
		"addresses": "[c:5672]", "username": "guest", "password": "0123", "virtual-host": "own",
		"template.send-timeout": "5s", "template.max-in-flight": "1000000",
	})
	assert.Equal(t, []config.Queue{{Name: "Orders.test", Arguments: map[string]any{"x-expires": int64(1000), "x-note": "7"}}}, cfg.Topology.Queues)
	assert.Contains(t, strings.Join(cfg.Notices(), ""), "in lower case")
}

func TestAViperIsCheckedAsAFileIs(t *testing.T) {
	for text, want := range map[string]string{
		"spring.rabbitmq.password: 0123":                        "viper: spring.rabbitmq.password: was not read as text",
		"spring.rabbitmq.password: ENC(hush)":                   "password: is encrypted",
		"spring.rabbitmq.username: u\n  password:hush":          "username: has run together",
		"spring.rabbitmq: {virtual-host: a, virtualHost: hush}": "is also set as spring.rabbitmq.virtual-host",
		"spring.rabbitmq.hots: a":                               "did you mean host?",
		"host: a":                                               "viper: host: is not under spring.rabbitmq, as in a viper made with Sub",
		"rabbitmq.host: a":                                      `config.Prefix("rabbitmq")`,
	} {
		refusal := tree{}.refusal(t, config.Viper(readViper(t, text)))
		assert.Contains(t, refusal, want)
		assert.NotContains(t, refusal, "hush")
	}
	cfg := tree{}.load(t, config.Viper(readViper(t, `spring.rabbitmq: {password: "my host: a", virtual-host: v, virtualHost: v}`)))
	requireValues(t, cfg, values{"password": "my host: a", "virtual-host": "v"})
}

func TestAViperMayBeEmpty(t *testing.T) {
	requireValues(t, tree{"$SPRING_RABBITMQ_HOST": "h"}.load(t, config.Viper(viper.New())), values{"addresses": "[h:5672]"})
}

func TestAViperMadeWithSubIsNotIgnored(t *testing.T) {
	v := readViper(t, "port: 8080\nspring.rabbitmq: {host: a}\nmq: {host: b, listener.simple.prefetch: 5}")
	assert.Empty(t, tree{}.load(t, config.Viper(v)).Notices(), "port is the service's own")
	assert.Contains(t, tree{}.refusal(t, config.Viper(v.Sub("mq"))), "made with Sub")
	assert.Contains(t, tree{}.refusal(t, config.Viper(v.Sub("mq")), config.Prefix("mq")), "made with Sub")
	assert.Contains(t, tree{}.refusal(t, config.Viper(v.Sub("missing"))), "nil, which Sub returns")

	cfg := tree{"$SPRING_RABBITMQ_HOST": "c"}.load(t, config.Viper(v.Sub("mq")))
	assert.Contains(t, strings.Join(cfg.Notices(), "\n"), "listener.simple.prefetch: is not under spring.rabbitmq, as in a viper made with Sub")
}

func TestATimeThatViperHasReadIsBound(t *testing.T) {
	var at time.Time
	require.NoError(t, tree{}.load(t, config.Viper(readViper(t, "at: 2024-01-02T03:04:05.5Z"))).Bind("at", &at))
	assert.Equal(t, time.Date(2024, 1, 2, 3, 4, 5, 5e8, time.UTC), at)
}
