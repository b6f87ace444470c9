# This file is built into the program. An application.yml in the working
# directory overrides it, and so does the environment: SPRING_RABBITMQ_HOST,
# SPRING_RABBITMQ_PASSWORD, APP_DATABASE and so on.
app:
  api-address: 127.0.0.1:8080 # orders in, invoices out; it has no login of its own
  ops-address: 127.0.0.1:8081 # health and metrics
  database: invoicing.db      # a SQLite file

spring:
  rabbitmq:
    connection-name: invoicing
    listener:
      simple:
        concurrency: 8
        prefetch: 10
        handler-timeout: 8s
        retry:
          delays: [5s, 1m, 15m] # and then to orders.dlq
    topology:
      exchanges:
        - {name: shop, type: topic}
      queues:
        - name: orders
          type: quorum
          max-length: 1000000 # a full queue refuses orders, which then wait in the outbox
          bindings: [{exchange: shop, key: order.placed}]
        - name: invoices # for whichever service sends them to customers
          type: quorum
          bindings: [{exchange: shop, key: invoice.issued}]
