package springhare.interop.peer;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.stereotype.Component;

/** The service's listeners. Most tell the test what they were given. */
@Component
class Listeners {

    record Sighting(String queue, String exchange, String key, Map<String, String> headers, Body body) {
    }

    private final RabbitTemplate template;
    private volatile CountDownLatch gate = new CountDownLatch(0);

    Listeners(RabbitTemplate template) {
        this.template = template;
    }

    /** Spring picks the method by the converted type, which for JSON comes from the type-id headers alone. */
    @Component
    @RabbitListener(queues = "to.java")
    static class ByType {

        @RabbitHandler
        void text(String text, Message message) {
            report(text, message);
        }

        @RabbitHandler
        void bytes(byte[] bytes, Message message) {
            report(bytes, message);
        }

        @RabbitHandler
        void order(Order order, Message message) {
            report(order, message);
        }

        @RabbitHandler
        void refund(Refund refund, Message message) {
            report(refund, message);
        }

        @RabbitHandler
        void list(List<Order> orders, Message message) {
            report(orders, message);
        }

        @RabbitHandler
        void map(@Payload Map<String, Order> orders, Message message) {
            report(orders, message);
        }
    }

    @RabbitListener(queues = "cancel.java", replyContentType = "application/json")
    Refund cancel(Order order) {
        return new Refund(order.id(), "cancelled in Java for " + order.customer());
    }

    @RabbitListener(queues = "failing.java")
    void fail(Order order) {
        throw new IllegalStateException("no stock for " + order.customer());
    }

    @RabbitListener(queues = "failing.go.dlq")
    void parked(Order order, Message message) {
        report(order, message);
    }

    @RabbitListener(id = "without-retry", queues = "rejecting")
    void withoutRetry(Order order, Message message) {
        report(order, message);
    }

    @RabbitListener(queues = "relay")
    void relay(String text) {
        template.convertAndSend("shop", "go.relayed", text);
    }

    @RabbitListener(queues = "work")
    void work(String job, Message message) throws InterruptedException {
        gate.await(1, TimeUnit.MINUTES);
        report(job, message);
    }

    /** Keeps the workers busy until {@link #release}. */
    void hold() {
        gate = new CountDownLatch(1);
    }

    void release() {
        gate.countDown();
    }

    private static void report(Object payload, Message message) {
        var p = message.getMessageProperties();
        var headers = p.getHeaders().entrySet().stream().collect(Collectors.toMap(Map.Entry::getKey, e -> String.valueOf(e.getValue())));
        Console.report(new Sighting(p.getConsumerQueue(), p.getReceivedExchange(), p.getReceivedRoutingKey(), headers, Body.of(payload)));
    }
}
