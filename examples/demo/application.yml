# Each scenario activates one of these profiles.
spring:
  application.name: springhare-demo
  rabbitmq:
    addresses: localhost:5672
---
spring:
  config.activate.on-profile: round-robin
  rabbitmq.listener.simple:
    acknowledge-mode: none
---
spring:
  config.activate.on-profile: fair-manual
  rabbitmq.listener.simple:
    acknowledge-mode: manual
    prefetch: 1
---
spring:
  config.activate.on-profile: fair-auto
  rabbitmq.listener.simple:
    acknowledge-mode: auto
    prefetch: 1
---
spring:
  config.activate.on-profile: throttle-5
  rabbitmq.listener.simple:
    acknowledge-mode: manual
    prefetch: 5
---
spring:
  config.activate.on-profile: throttle-10
  rabbitmq.listener.simple:
    acknowledge-mode: manual
    prefetch: 10
