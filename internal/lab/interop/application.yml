# Both services read this file. SPRING_RABBITMQ_ADDRESSES names the broker.
spring:
  application.name: interop
  main.banner-mode: "off"
  rabbitmq:
    publisher-confirm-type: correlated
    publisher-returns: true
    template:
      reply-timeout: 30s
      observation-enabled: true
    listener:
      simple:
        concurrency: 2
        prefetch: 3
        observation-enabled: true
        retry: {enabled: true, max-retries: 2, initial-interval: 10ms}
    topology: # Spring ignores this key, and declares the same in Topology.java.
      exchanges:
        - {name: shop, type: topic}
        - {name: audit, type: fanout, bindings: [{exchange: shop, key: "audit.#"}]}
        - {name: sorter, type: headers}
      queues:
        - {name: to.java, bindings: [{exchange: shop, key: "java.#"}]}
        - {name: to.go, type: quorum, bindings: [{exchange: shop, key: "go.#"}]}
        - {name: cancel.java}
        - {name: cancel.go}
        - {name: failing.java, bindings: [{exchange: shop, key: "failing.java.#"}]}
        - {name: failing.java.dlq}
        - {name: failing.go, type: quorum, bindings: [{exchange: shop, key: "failing.go.#"}]}
        - {name: relay}
        - {name: work, type: classic}
        - {name: dead, bindings: [{exchange: audit}]}
        - name: limited
          max-priority: 5
          message-ttl: 1h
          max-length: 1000
          max-length-bytes: 1MB
          single-active-consumer: true
          bindings: [{exchange: sorter, arguments: {x-match: all, region: eu}}]
        - name: rejecting
          type: quorum
          arguments: {x-dead-letter-exchange: audit, x-delivery-limit: 5}
management.tracing.sampling.probability: 1
logging.level.root: warn
---
spring.config.activate.on-profile: gzip
spring.rabbitmq.template.compression: gzip
---
spring.config.activate.on-profile: deflate
spring.rabbitmq.template.compression: deflate
---
spring.config.activate.on-profile: batch
spring.rabbitmq.template.batch-size: 10
