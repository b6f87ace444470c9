package config_test

import (
	"fmt"
	"log"
	"testing/fstest"
	"time"

	"github.com/springhare/springhare/config"
)

// packaged stands in for an embed.FS.
func packaged(applicationYML string) config.Option {
	return config.FS(fstest.MapFS{"application.yml": {Data: []byte(applicationYML)}})
}

func ExampleLoad() {
	cfg, err := config.Load(packaged(`
spring:
  rabbitmq:
    host: ${ORDERS_BROKER:mq.example}
    password: 0123
    listener:
      simple: {prefetch: 5}
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Addresses, cfg.Password, cfg.Listener.Prefetch)
	// Output: [mq.example:5672] ****** 5
}

func ExampleLoad_refusal() {
	_, err := config.Load(packaged("spring.rabbitmq.usernme: orders"))
	fmt.Println(err)
	// Output: classpath:application.yml:1: spring.rabbitmq.usernme: is not a key; did you mean username?
}

func ExampleConfig_Bind() {
	cfg, err := config.Load(packaged("billing: {grace-period: 3d}"))
	if err != nil {
		log.Fatal(err)
	}
	var billing struct{ GracePeriod time.Duration }
	if err := cfg.Bind("billing", &billing); err != nil {
		log.Fatal(err)
	}
	fmt.Println(billing.GracePeriod)
	// Output: 72h0m0s
}

func ExampleDefault() {
	cfg := config.Default()
	cfg.Addresses = []string{"mq.example:5672"}
	cfg.Listener.Concurrency = 0
	fmt.Println(cfg.Validate())
	// Output: spring.rabbitmq.listener.simple.concurrency: must be positive, not 0
}
