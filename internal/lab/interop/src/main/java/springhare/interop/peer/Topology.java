package springhare.interop.peer;

import java.util.Map;

import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.FanoutExchange;
import org.springframework.amqp.core.HeadersExchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.QueueBuilder.Overflow;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The topology of application.yml, as a Spring service writes it. */
@Configuration
class Topology {

    @Bean
    static Declarables shared() {
        var shop = new TopicExchange("shop");
        var audit = new FanoutExchange("audit");
        var sorter = new HeadersExchange("sorter");
        var toJava = new Queue("to.java");
        var toGo = quorum("to.go");
        var failingJava = new Queue("failing.java");
        var failingGo = quorum("failing.go");
        var dead = new Queue("dead");
        var limited = QueueBuilder.durable("limited").maxPriority(5).ttl(3_600_000).singleActiveConsumer()
                .maxLength(1000).maxLengthBytes(1 << 20).overflow(Overflow.rejectPublish).build();
        return new Declarables(
                shop, audit, sorter, toJava, toGo, failingJava, failingGo, dead, limited,
                parking("to.go"), parking("failing.go"),
                QueueBuilder.durable("failing.java.dlq").overflow(Overflow.rejectPublish).build(),
                new Queue("cancel.java"), new Queue("cancel.go"), new Queue("relay"),
                QueueBuilder.durable("work").classic().build(),
                QueueBuilder.durable("rejecting").quorum().deadLetterExchange("audit").deliveryLimit(5).build(),
                BindingBuilder.bind(audit).to(shop).with("audit.#"),
                BindingBuilder.bind(dead).to(audit),
                BindingBuilder.bind(toJava).to(shop).with("java.#"),
                BindingBuilder.bind(toGo).to(shop).with("go.#"),
                BindingBuilder.bind(failingJava).to(shop).with("failing.java.#"),
                BindingBuilder.bind(failingGo).to(shop).with("failing.go.#"),
                BindingBuilder.bind(limited).to(sorter).whereAll(Map.of("region", "eu")).match());
    }

    /** A quorum queue without the arguments that Springhare adds. */
    static Declarables plainQuorum(String name) {
        return new Declarables(QueueBuilder.durable(name).quorum().build());
    }

    private static Queue quorum(String name) {
        return QueueBuilder.durable(name).quorum().deliveryLimit(1000)
                .deadLetterExchange("").deadLetterRoutingKey(name + ".dlq")
                .withArgument("x-dead-letter-strategy", "at-least-once")
                .overflow(Overflow.rejectPublish).build();
    }

    private static Queue parking(String name) {
        return QueueBuilder.durable(name + ".dlq").quorum().deliveryLimit(-1).overflow(Overflow.rejectPublish).build();
    }
}
