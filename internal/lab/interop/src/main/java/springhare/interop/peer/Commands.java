package springhare.interop.peer;

import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.zip.CRC32;

import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.amqp.support.postprocessor.ZipPostProcessor;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;
import org.springframework.stereotype.Component;

/** Does what the test asks for, with Spring's own templates, converters and post-processors. */
@Component
class Commands {

    record Command(String verb, String exchange, String key, List<Body> bodies,
            String contentType, String charset, String compression, String url, String orderKey) {
    }

    private final RabbitTemplate template;
    private final Listeners listeners;

    Commands(RabbitTemplate template, Listeners listeners) {
        this.template = template;
        this.listeners = listeners;
    }

    /** Returns the reply to a request, and otherwise null. */
    Body run(Command c) {
        switch (c.verb()) {
            case "send" -> c.bodies().forEach(body -> template.send(c.exchange(), c.key(), compressor(c).postProcessMessage(convert(c, body))));
            case "batch" -> batch(c);
            case "request" -> {
                return request(c);
            }
            case "declare" -> declare(c.url(), Topology.shared());
            case "declare-plain-quorum" -> declare(c.url(), Topology.plainQuorum(c.key()));
            case "hold" -> listeners.hold();
            case "release" -> listeners.release();
            default -> throw new IllegalArgumentException("no such verb: " + c.verb());
        }
        return null;
    }

    private void batch(Command c) {
        try (var scheduler = new SimpleAsyncTaskScheduler()) {
            var wholeCommand = new SimpleBatchingStrategy(c.bodies().size(), Integer.MAX_VALUE, 60_000);
            var batching = new BatchingRabbitTemplate(template.getConnectionFactory(), wholeCommand, scheduler);
            batching.setBeforePublishPostProcessors(compressor(c));
            c.bodies().forEach(body -> batching.send(c.exchange(), c.key(), convert(c, body)));
        }
    }

    private Body request(Command c) {
        Message request = compressor(c).postProcessMessage(convert(c, c.bodies().get(0)));
        return Body.of(template.convertSendAndReceive(c.exchange(), c.key(), request));
    }

    private static Message convert(Command c, Body body) {
        var properties = new MessageProperties();
        if (!c.contentType().isEmpty()) {
            properties.setContentType(c.contentType());
        }
        if (!c.orderKey().isEmpty()) {
            stamp(properties, c.orderKey());
        }
        return Peer.converter(c.charset().isEmpty() ? "UTF-8" : c.charset()).toMessage(body.payload(), properties);
    }

    /** Sets the headers of an order key, as docs/partitions.md shows. */
    private static void stamp(MessageProperties properties, String key) {
        var crc = new CRC32();
        crc.update(key.getBytes(StandardCharsets.UTF_8));
        properties.setHeader("springhare-order-key", key);
        for (int count = 2; count <= 64; count *= 2) {
            properties.setHeader("springhare-partition-of-" + count, (int) (crc.getValue() % count));
        }
    }

    private static MessagePostProcessor compressor(Command c) {
        return switch (c.compression()) {
            case "gzip" -> new GZipPostProcessor();
            case "gzip-with-colon" -> {
                var old = new GZipPostProcessor();
                old.setEncodingDelimiter(":");
                yield old;
            }
            case "deflate" -> new DeflaterPostProcessor();
            case "zip" -> new ZipPostProcessor();
            case "" -> message -> message;
            default -> throw new IllegalArgumentException("no such compression: " + c.compression());
        };
    }

    /** Declares on another vhost, as a service does at its start. */
    private static void declare(String url, Declarables topology) {
        var connections = new CachingConnectionFactory(URI.create(url));
        try (var context = new GenericApplicationContext()) {
            context.registerBean(Declarables.class, () -> topology);
            context.refresh();
            var admin = new RabbitAdmin(connections);
            admin.setApplicationContext(context);
            admin.initialize();
        } finally {
            connections.destroy();
        }
    }
}
