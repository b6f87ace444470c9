package springhare.interop.bench;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;

import tools.jackson.databind.json.JsonMapper;

/** Makes and reads the same numbered messages as the Go clients. Using Jackson directly saves the type headers. */
record Bodies(Job job, JsonMapper json) {

    record Order(int id, String customer, boolean paid, List<Line> lines) {}

    record Line(String sku, String title, int quantity, double price) {}

    private static final int ORDER_SIZE = 64;
    private static final int LINE_SIZE = 75;

    /** Returns a source of messages for one thread. Each is valid until the next is made. */
    IntFunction<Message> source() {
        if (job.typed()) {
            var lines = IntStream.range(0, Math.max(job.size() - ORDER_SIZE, 0) / LINE_SIZE)
                    .mapToObj(i -> new Line("SKU-" + (100000 + i), "Walnut desk lamp", 1 + i % 9, 10.25 + i % 90))
                    .toList();
            return number -> message(json.writeValueAsBytes(new Order(number, "customer-00042", true, lines)), "application/json");
        }
        var raw = ByteBuffer.allocate(job.size());
        new Random(0).nextBytes(raw.array());
        return number -> message(raw.putLong(0, number).array(), "application/octet-stream");
    }

    int number(Message message) {
        return job.typed() ? json.readValue(message.getBody(), Order.class).id() : (int) ByteBuffer.wrap(message.getBody()).getLong();
    }

    static String newId() {
        var random = ThreadLocalRandom.current();
        return new UUID(random.nextLong(), random.nextLong()).toString();
    }

    private static Message message(byte[] body, String contentType) {
        var properties = new MessageProperties(); // persistent
        properties.setContentType(contentType);
        properties.setMessageId(newId());
        return new Message(body, properties);
    }
}
